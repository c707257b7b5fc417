import shutil

import pytest

from handful import TaskError
from handful.inputs import read_support
from tests import toy


@pytest.fixture(params=["folder", "zip"])
def read(request, tmp_path, settings):
    """Lays out one image in each of the folders, and gives {label: [the folders of its images]}."""

    def read(folders):
        for seed, folder in enumerate(folders.split(", ")):
            name, data = ("notes.txt", b"none") if "labels" in folder else ("1.png", toy.png("red", seed))
            toy.write(tmp_path / "data" / folder / name, data)
        place = tmp_path / "data"
        support = read_support(
            shutil.make_archive(place, "zip", tmp_path, "data") if request.param == "zip" else place, settings
        )
        classes = {label: [] for label in support.classes}
        for source, label in zip(support.sources, support.labels, strict=True):
            classes[label].append(source.name.removesuffix("/1.png"))
        return classes

    return read


@pytest.mark.parametrize(
    ("train", "held_out"),
    [
        ("train", "val"),
        ("Training", "Testing"),
        ("TRAIN", "valid"),
        ("training_set", "validation set"),
        ("train2017", "val2017"),
        ("signs_train", "signs_test"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("archive/pets/train", "archive/pets/test"),
    ],
)
def test_the_classes_are_inside_the_splits_and_held_out_images_are_spoken_of(read, caplog, train, held_out):
    classes = read(f"{train}/cat, {train}/dog, {held_out}/cat, {held_out}/dog")
    assert {label: set(folders) for label, folders in classes.items()} == {
        label: {f"{train}/{label}", f"{held_out}/{label}"} for label in ("cat", "dog")
    }
    assert f"the images in {held_out} are examples too" in caplog.text


@pytest.mark.parametrize(
    ("folders", "warning"),
    [
        ("train/cat, train/dog", None),
        ("train/cat, train/dog, labels", None),
        ("test/cat, test/dog", "the images in test are examples too"),
        ("train/cat, train/dog, test", "no class folder: test/1.png"),
        ("train/cat, train/dog, test/images", "no class folder: test/images/1.png"),
        ("train/cat, train/dog, val/cat, extra/pile", "no class folder: extra/pile/1.png"),
        ("cat, dog, no_label, Unlabeled", "no class folder: Unlabeled/1.png, no_label/1.png"),
        ("images/cat, images/dog, labels", None),
        ("train/images/cat, train/images/dog", None),
        ("train/cat, test/dog, test/no_label", "the images in test are"),
        ("train/cat, val/dog", "the images in val are"),
        ("cat/train, cat/val, dog/train, dog/val", "the images in cat/val, dog/val are examples too"),
        ("cat, dog, _unsure/cat, _unknown", "no class folder: _unknown/1.png, _unsure/cat/1.png"),
        ("train/cat, train/dog, train/_unsure/cat", "no class folder: train/_unsure/cat/1.png"),
    ],
)
def test_other_layouts_give_the_same_classes(read, caplog, folders, warning):
    assert list(read(folders)) == ["cat", "dog"]
    assert warning in caplog.text if warning else not caplog.text


@pytest.mark.parametrize(
    ("folders", "classes"),
    [
        ("bus, train", ["bus", "train"]),
        ("bus/red, train/steam", ["bus", "train"]),
        ("bus, test, train", ["bus", "test", "train"]),
        ("invalid/a, invalid/b, valid/a, valid/b", ["invalid", "valid"]),
        ("test tube/a, train station/a", ["test tube", "train station"]),
        ("mask, no_mask", ["mask", "no_mask"]),
        ("NA, none", ["NA", "none"]),
        ("fists, thumbs", ["fists", "thumbs"]),
        ("cat/_unsure, dog", ["cat", "dog"]),
    ],
)
def test_classes_may_be_called_like_splits(read, caplog, folders, classes):
    assert list(read(folders)) == classes and not caplog.text


def test_a_lone_train_folder_with_folders_in_it_is_a_class_with_a_warning(read, caplog):
    assert list(read("bus, train/diesel, train/steam")) == ["bus", "train"]
    assert "'train'" in caplog.text and "If it is a split" in caplog.text


@pytest.mark.parametrize("folders", ["train, test", "images/train, images/val, labels/train"])
def test_splits_without_classes_are_refused(read, folders):
    with pytest.raises(TaskError, match=r"has the splits .*train.*, and no class folders in them"):
        read(folders)
