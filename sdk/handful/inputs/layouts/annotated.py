"""Exports for detection and segmentation. They mark parts of images, so they are refused."""

import re
from pathlib import PurePosixPath

from handful.core.errors import TaskError
from handful.inputs.companions import MASK
from handful.inputs.folder_names import is_container, telling_folders
from handful.inputs.folders import Listing

COCO = "COCO's boxes or outlines"
# Such a file may be too large to be worth opening.
COCO_FILE = re.compile(r"(\.coco|(^|/)(instances|person_keypoints|captions)_\w+)\.json$")
# By its ending: what a file for each image holds, and how it starts. A caption or a camera's note starts otherwise.
FILE_FOR_EACH_IMAGE = {
    ".txt": ("YOLO's boxes", rb"^\S+( [-\d.e]+){4}"),
    ".xml": ("Pascal VOC's boxes", rb"<annotation\b"),
    ".json": ("boxes or outlines in JSON", rb'"(shapes|objects|bbox)"'),
}
CVAT_SHAPES = rb"<(box|polygon|polyline|points|mask|ellipse) "
SAMPLES = 20


def refusal(name: str, marks: str) -> TaskError:
    return TaskError(
        f"{name} is a data set for detection or segmentation, with {marks}, and handful gives a whole image one label:"
        " export it for classification, or crop the objects into a folder for each class"
    )


def refuse(listing: Listing) -> None:
    """Class folders may have such files too, and are read without them."""
    if len({telling_folders(image.name) for image in listing.images}) != 1:
        return
    if any(COCO_FILE.search(file.name) for file in listing.other_files):
        raise refusal(listing.name, COCO)
    paths = [PurePosixPath(image.name) for image in listing.images]
    classes = {path.parent for path in paths if path.parent.name and not is_container(path.parent.name)}
    others = {
        path.name: file for file in listing.other_files if (path := PurePosixPath(file.name)).parent not in classes
    }
    for ending, (marks, start) in FILE_FOR_EACH_IMAGE.items():
        files = [others[path.stem + ending] for path in paths if path.stem + ending in others]
        if any(re.search(start, file.start()) for file in files[:SAMPLES]):
            raise refusal(listing.name, marks)
    if not classes and "annotations.xml" in others and re.search(CVAT_SHAPES, others["annotations.xml"].start(1 << 16)):
        raise refusal(listing.name, "CVAT's boxes or outlines")
    if not classes and MASK in listing.left_out.values():
        raise refusal(listing.name, "masks")
