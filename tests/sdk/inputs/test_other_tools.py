"""Further data sets as tools write them, and ordinary class folders that only look like one."""

import csv
import io
import json

import pytest

from handful import TaskError
from handful.inputs import read_support, read_targets
from handful.render.spreadsheet import csv_text
from tests import toy
from tests.sdk.inputs.test_layouts import BLUE, BOTH, FACE, GREEN, IMAGES, MASK, RED, by_content, read, write

__all__ = ["read"]

CLASSES = {"red/a.png": RED, "blue/b.png": BLUE}
BATCHES = {"may/a.png": RED, "june/b.png": BLUE}
TABLES = {
    "colab": "image,label\n/content/drive/pets/images/a.png,red\n/content/drive/pets/images/b.png,blue",
    "windows": "path,label\nC:\\pets\\images\\a.png,red\nC:\\pets\\images\\b.png,blue",
    "bucket": "image_url,label\ns3://bucket/images/a.png,red\ns3://bucket/images/b.png,blue",
    "kaggle notebook": "path,label\n../input/x/images/a.png,red\n../input/x/images/b.png,blue",
    "kaggle sets": "class id,filepaths,labels,data set\n0,images/a.png,red,train\n1,images/b.png,blue,train",
    "r": '"","File.Name","Class.Name"\n"1","a.png","red"\n"2","b.png","blue"',
    "fastai": "fname,colour,is_valid\na.png,red,False\nb.png,blue,True",
    "flags for splits": "image,colour,is_train,is_test\na.png,red,1,0\nb.png,blue,0,1",
    "sizes": "image,width,height,colour\na.png,40,30,red\nb.png,40,30,blue",
    "numpy's floats": "image,red,blue\na.png,1.000e+00,0.000e+00\nb.png,0.00,1.00",
    "two annotators who agree": "image,label\na.png,red\nb.png,blue\na.png,red",
}


@pytest.mark.parametrize("text", TABLES.values(), ids=TABLES)
def test_a_table_beside_its_images(read, tmp_path, settings, text):
    assert read({"t.csv": text, **IMAGES}) == BOTH
    assert by_content(read_support(tmp_path / "pets" / "t.csv", settings)) == BOTH


@pytest.mark.parametrize(
    "files",
    [
        {"labels.txt": "image\tlabel\na.png\tred\nb.png\tblue", **IMAGES},
        {"labels.csv": "image,colour\na.png,red\nb.png,blue", **BATCHES},
        {"_classes.csv": "filename,red,blue\nmay/a.png,1,0\njune/b.png,0,1", **BATCHES},
        {"t.csv": "image,label\n/home/anna/pets/may/a.png,red\n/home/anna/pets/june/b.png,blue", **BATCHES},
        {"metadata.csv": "file_name,label\nred/a.png,0\nblue/b.png,1", **CLASSES},
        {"labelled/red/a.png": RED, "labelled/blue/b.png": BLUE, "unlabelled/c.png": GREEN},
        {"train/red/a.png": RED, "train/blue/b.png": BLUE, "test/unknown/c.png": GREEN},
    ],
)
def test_the_labels_are_found(read, files):
    assert read(files) == BOTH


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("train.txt", "images/a.png 0\nimages/b.png 1", "start it with the line image,label"),
        ("t.csv", "a.png,red\nb.png,blue", "start it with the line image,label"),
        ("labels.xlsx", b"PK\3\4", "is a spreadsheet"),
        ("imagelabels.mat", b"MATLAB 5.0", "in a format that handful does not read"),
        ("annotations.xml", '<image name="a.png"><tag label="red"/></image>', "in a format that handful does not"),
        ("annotations.xml", '<image name="a.png"><box label="red"/></image>', "detection .* CVAT's boxes"),
        ("metadata.csv", "file_name,text\nimages/a.png,a red thing\nimages/b.png,a blue one", "no column called label"),
        ("t.csv", "image,label\nB/a.png,red\nB/b.png,blue", "there is no file B/a.png"),
        ("t.csv", "image,label\na.png,\nb.png,", "no image of .* has a label"),
        ("traps.json", '{"images": [], "annotations": [{"category_id": 1}]}', "is in COCO's format"),
        ("boxes.json", '{"images": [], "annotations": [{"bbox": [0, 0, 1, 1]}]}', "detection .* COCO's boxes"),
    ],
)
def test_labels_that_cannot_be_read_do_not_leave_one_class_called_images(read, name, text, cause):
    with pytest.raises(TaskError, match=cause):
        read({name: text, **IMAGES})


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.csv", "File,Animal,Count\na.png,fox,1\nb.png,deer,2", "no column called label"),
        ("t.csv", "image,label\nc.png,fox", "there is no file c.png"),
        ("t.csv", "image,breed\nred/a.png,tabby\nblue/b.png,pug", "give that name to one of breed"),
        ("survey.xlsx", b"PK\3\4", "is a spreadsheet"),
    ],
)
def test_a_table_that_is_not_taken_is_named_with_the_cause(read, caplog, name, text, cause):
    assert read({name: text, **CLASSES}) == BOTH
    assert name in caplog.text and cause in caplog.text


def test_a_table_is_found_among_very_many_notes(read, caplog):
    notes = {f"a/{number}.txt": "Taken in May" for number in range(600)}
    assert read({"z.csv": "image,label\na.png,red\nb.png,blue", **IMAGES, **notes}) == BOTH
    assert "601 files that may be tables" in caplog.text


def test_a_data_set_that_was_unpacked_into_its_own_name_is_pointed_out(tmp_path, settings, caplog):
    read_support(write(tmp_path, {f"pets/pets/{name}": data for name, data in CLASSES.items()}), settings)
    assert "blue, red are the classes, pass that folder" in caplog.text


STRAYS = {
    "notes.txt": "Taken in May",
    "README.txt": "See 1.png",
    "costs.csv": "item,price\nlens,40",
    "dataset-metadata.json": json.dumps({"title": "Pets"}),
}


@pytest.mark.parametrize("strays", [{}, STRAYS])
@pytest.mark.parametrize(
    "pair",
    ["images labels", "data train", "images train", "mask cat", "data cat", "labeled unlabeled", "label no_label"],
)
def test_classes_may_have_odd_names_and_stray_files(read, caplog, pair, strays):
    first, second = pair.split()
    inside = {f"{first}/{name}": text for name, text in strays.items()}
    assert read({f"{first}/1.png": RED, f"{second}/1.jpg": FACE} | strays | inside) == {RED: first, FACE: second}
    assert not caplog.text


def test_a_table_may_have_the_classes_labelled_and_unlabelled(read):
    files = {"t.csv": "image,label\na.png,labelled\nb.png,unlabelled", **IMAGES}
    assert read(files) == {RED: "labelled", BLUE: "unlabelled"}


@pytest.mark.parametrize(
    "files",
    [
        {"train/good/0.png": RED, "test/bad/0.png": BLUE, "ground_truth/bad/0/000.png": MASK},
        {"train/good/rgb/0.png": RED, "test/bad/rgb/0.png": BLUE, "test/bad/gt/0.png": MASK},
    ],
)
def test_nested_masks_of_an_inspection_set_are_no_examples_and_no_targets(read, tmp_path, settings, files):
    assert read(files) == {RED: "good", BLUE: "bad"}
    assert {source.open().read() for source in read_targets(tmp_path / "pets", settings)} == {RED, BLUE}


def test_the_table_of_predict_survives_a_spreadsheet(toy_model, tmp_path, settings):
    as_saved = {"007": "7", "1-2": "02-Jan", "true": "TRUE"}
    support = dict(zip(as_saved, toy.support().values(), strict=True))
    pile = write(tmp_path / "pile", {"1.png": RED, "2.png": BLUE, "3.png": GREEN, "4.png": toy.png("red", 9)})
    result = toy_model.adapt_and_predict(support, pile)
    rows = list(csv.DictReader(io.StringIO(csv_text(result.to_records()))))
    assert set(result.labels) == set(as_saved) and result.labels[3] != "007"
    corrected = [*result.labels[:3], "007"]
    text = csv_text([row | {"label": as_saved[label]} for row, label in zip(rows, corrected, strict=True)])
    assert read_support(toy.write(pile / "labels.csv", text.encode()), settings).labels == corrected
