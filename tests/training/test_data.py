import json
import shutil

import numpy as np
import pytest

from handful.core.errors import ImageError, SettingsError, TaskError
from handful.encoders.image import ImageEncoder
from handful.images import decoder
from handful_training.data.fixed_shape import FixedTasks
from handful_training.data.inputs import read_inputs
from handful_training.data.sets import find_sets
from handful_training.data.splits import STANDARD_SPLITS, DataConfig, recorded_classes, split_corpus
from tests import toy
from tests.training import tiny

TASKS = FixedTasks(ways=3, targets=2)


def split(data, validation=None, **config):
    corpus = split_corpus(data, validation, DataConfig(size=8, **config), TASKS)
    return {
        part: {name: list(each["classes"]) for name, each in sets.items()} for part, sets in corpus.record().items()
    }


def test_a_folder_is_one_set_or_several_whatever_lies_about(tiny_data, tmp_path):
    data = shutil.copytree(tiny_data, tmp_path / "data")
    for stray in ["north/cover.png", "north/c00/.hidden.png", "__MACOSX/north/c00/0.png"]:
        toy.write(data / stray, toy.png("red"))
    toy.write(data / "north/c01/notes.txt", b"notes")
    toy.write(data / "north/c02/more/6.PNG", toy.png("red"))
    (alone,), (north, south) = find_sets(data / "north"), find_sets(data)
    assert (alone.name, north.name, south.name) == ("north", "north", "south")
    assert [len(images) for images in north.classes.values()] == [6, 6, 7] + [6] * 9
    assert [image.content for image in alone.images] == [image.content for image in north.images]
    assert [north.images[row].content.parent.name for row in north.class_rows[3]] == ["c03"] * 6


def test_a_drawn_split_is_disjoint_whole_and_seeded(tiny_data):
    parts = split(tiny_data, validation_share=0.25, test_share=0.34)
    train, validation, test = (parts[part]["north"] for part in ("train", "validation", "test"))
    assert (len(train), len(validation), len(test), len({*train, *validation, *test})) == (5, 3, 4, 12)
    assert parts == split(tiny_data, validation_share=0.25, test_share=0.34)
    assert parts != split(tiny_data, validation_share=0.25, test_share=0.34, split_seed=1)


def test_sets_can_be_chosen_left_out_or_brought_for_validation(tiny_data):
    assert list(split(tiny_data, sets=["south"])["train"]) == ["south"]
    parts = split(tiny_data, leave_out=["south"])
    assert (list(parts["train"]), list(parts["validation"]), len(parts["test"]["south"])) == (["north"], ["north"], 12)
    parts = split(tiny_data / "north", tiny_data / "south")
    assert (len(parts["train"]["north"]), list(parts["validation"])) == (12, ["south"])


def test_a_split_file_is_followed(tmp_path, capsys):
    data = tiny.write_set(tmp_path / "mine", classes=7)
    names = {"train": ["c06", "c01", "c02", "gone"], "validation": ["c00", "c03", "c04"]}
    (data / "split.json").write_text(json.dumps(names), encoding="utf-8-sig")
    parts = split(data, split="split.json")
    assert parts == {"train": {"mine": ["c01", "c02", "c06"]}, "validation": {"mine": names["validation"]}, "test": {}}
    assert "lacks 1 of the classes in the split split.json: gone" in capsys.readouterr().err
    (data / "split.json").write_text(json.dumps(names | {"test": ["c01"]}))
    with pytest.raises(SettingsError, match="lists c01 more than once"):
        split(data, split="split.json")


@pytest.mark.parametrize(("name", "sizes"), [("mini-imagenet", [64, 16, 20]), ("cub", [100, 50, 50])])
def test_the_standard_splits_have_the_papers_sizes(name, sizes):
    parts = json.loads((STANDARD_SPLITS / f"{name}.json").read_text()).values()
    assert [len(part) for part in parts] == sizes and len(set().union(*parts)) == sum(sizes)


def test_small_classes_and_sets_are_reported_and_left_out(tmp_path, capsys):
    tiny.write_set(tmp_path / "large", classes=6)
    tiny.write_set(tmp_path / "small", classes=2)
    toy.write(tmp_path / "large/rare/0.png", toy.png("red"))
    parts = split(tmp_path)
    assert len(parts["train"]["large"] + parts["validation"]["large"]) == 6 and "small" not in parts["train"]
    warnings = capsys.readouterr().err
    assert "large: left out classes with fewer than 3 images: rare" in warnings
    assert "left out small: a task needs 3 classes, and it gives 2" in warnings


def test_data_that_cannot_make_a_run_says_why(tiny_data, tmp_path):
    few = tiny.write_set(tmp_path / "few", classes=4)
    for data, validation, config, message in [
        (tmp_path / "nowhere", None, {}, "nowhere cannot be read"),
        (few / "c00", None, {}, "has no folders of images"),
        (few, None, {"max_images": 2}, "no set in .* has 3 classes of 3 or more images to train on"),
        (few, None, {}, "give --validation DIR"),
        (tiny_data, tiny_data / "south", {}, "holds classes that are trained on"),
        (tiny_data, None, {"sets": ["west"]}, "no set called west"),
        (tiny_data, None, {"leave_out": ["west"]}, "leave_out names west"),
    ]:
        with pytest.raises(TaskError, match=message):
            split(data, validation, **config)


def test_training_classes_are_known_in_a_renamed_copy_but_not_by_their_names_alone(tiny_data, tmp_path):
    record = split_corpus(tiny_data / "north", None, DataConfig(size=8), TASKS).record()
    (copy,), (other,) = (
        find_sets(shutil.copytree(tiny_data / "north", tmp_path / "copy")),
        find_sets(tiny_data / "south"),
    )
    assert recorded_classes(copy, record, "train") == set(record["train"]["north"]["classes"])
    assert recorded_classes(other, record, "train") == set()


def test_an_image_is_decoded_once_and_again_when_it_changes(tmp_path, settings, monkeypatch):
    (image_set,) = find_sets(tiny.write_set(tmp_path / "set", classes=2, seed=99))
    embedder = ImageEncoder(tmp_path, None, 4, settings, device="cpu")
    first = read_inputs(image_set, embedder, settings)
    np.testing.assert_array_equal(first, embedder.embed(image_set.images))

    decoded, decode = [], decoder.decode
    monkeypatch.setattr(decoder, "decode", lambda image, *rest: decoded.append(image) or decode(image, *rest))
    toy.write(image_set.images[3].content, toy.png("red"))
    second = read_inputs(image_set, embedder, settings)
    assert decoded == [image_set.images[3]]
    assert [row for row in range(12) if (first[row] != second[row]).any()] == [3]

    toy.write(image_set.images[3].content, b"")
    with pytest.raises(ImageError, match=r"set.c00.3\.png is an empty file"):
        read_inputs(image_set, embedder, settings)


def test_folders_named_train_val_and_test_are_a_split_unless_they_share_classes(tmp_path):
    source = tiny.write_set(tmp_path / "source", classes=12)
    for number, part in enumerate(["Train"] * 6 + ["val"] * 3 + ["test"] * 3):
        for layout in (f"one/birds/{part}", f"other/{part}/birds"):
            shutil.copytree(source / f"c{number:02}", tmp_path / layout / f"c{number:02}")
    parts = split(tmp_path / "one")
    assert parts == split(tmp_path / "other") == split(tmp_path / "one/birds")
    assert [parts[part]["birds"][0] for part in ("train", "validation", "test")] == ["c00", "c06", "c09"]

    shutil.rmtree(tmp_path / "one/birds/val")
    parts = split(tmp_path / "one")
    assert (len(parts["train"]["birds"]), parts["test"]["birds"]) == (3, ["c09", "c10", "c11"])

    for part in ("train", "test"):
        shutil.copytree(source, tmp_path / "ordinary" / part)
    (merged,) = find_sets(tmp_path / "ordinary")
    assert (len(merged.classes), len(merged.images), merged.split) == (12, 144, {})
