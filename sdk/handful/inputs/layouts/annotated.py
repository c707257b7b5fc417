"""Exports for detection and segmentation. They mark parts of images, so they are refused."""

import re
from pathlib import PurePosixPath

from handful.errors import TaskError
from handful.inputs.companions import MASK
from handful.inputs.folder_names import is_container, telling_folders
from handful.inputs.folders import Listing

COCO = "COCO's boxes or outlines"
# Such a file may be too large to be worth opening.
COCO_FILE = re.compile(r"(\.coco|(^|/)(instances|person_keypoints|captions)_\w+)\.json$")
FILE_FOR_EACH_IMAGE = {".txt": "YOLO's boxes", ".xml": "Pascal VOC's boxes", ".json": "boxes or outlines in JSON"}


def refusal(name: str, marks: str) -> TaskError:
    return TaskError(
        f"{name} is a data set for detection or segmentation, with {marks}, and handful gives a whole image one label:"
        " export it for classification, or crop the objects into a folder for each class"
    )


def refuse(listing: Listing) -> None:
    """Class folders may have such files too, and are read without them."""
    paths = [PurePosixPath(image.name) for image in listing.images]
    if any(path.parent.name and not is_container(path.parent.name) for path in paths):
        return
    if len({telling_folders(image.name) for image in listing.images}) != 1:
        return
    if any(COCO_FILE.search(file.name) for file in listing.other_files):
        raise refusal(listing.name, COCO)
    others = {PurePosixPath(file.name).name for file in listing.other_files}
    for ending, marks in FILE_FOR_EACH_IMAGE.items():
        if 2 * sum(path.stem + ending in others for path in paths) >= len(paths):
            raise refusal(listing.name, marks)
    if 2 * sum(kind == MASK for kind in listing.left_out.values()) >= len(paths):
        raise refusal(listing.name, "masks")
