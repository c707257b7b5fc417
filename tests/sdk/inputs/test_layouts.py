import csv
import io
import json
import random
import shutil
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet

from handful import ImageError, LimitError, TaskError
from handful.inputs import list_classes, read_support, read_targets
from handful.inputs.layouts import read_entries
from handful.inputs.readers import read_target_paths
from tests import toy

RED, BLUE, GREEN = (toy.png(colour) for colour in ("red", "blue", "green"))
BOTH = {RED: "red", BLUE: "blue"}


def encoded(values, format="PNG"):
    Image.fromarray(np.uint8(values)).save(file := io.BytesIO(), format)
    return file.getvalue()


MASK = encoded(255 * np.tri(64))
FACE = encoded(np.random.default_rng(0).integers(0, 256, (64, 64, 3)), "JPEG")


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def as_parquet(columns, class_names=None):
    table = pa.table(columns)
    if class_names:
        features = {"label": {"names": class_names, "_type": "ClassLabel"}, "image": {"_type": "Image"}}
        table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    parquet.write_table(table, file := io.BytesIO())
    return file.getvalue()


def task(file, annotations=(), predictions=(), **data):
    def results(labels, **more):
        return {"result": [{"type": "choices", "value": {"choices": labels}}], **more}

    return {
        "data": {"image": f"/data/local-files/?d={file}", **data},
        "annotations": [results([label.strip("-")], was_cancelled="-" in label) for label in annotations],
        "predictions": [results([label]) for label in predictions],
    }


def write(folder, files):
    for name, data in files.items():
        toy.write(folder / name, data.encode() if isinstance(data, str) else data)
    return folder


def by_content(support):
    pairs = [(source.open().read(), label) for source, label in zip(support.sources, support.labels, strict=True)]
    assert len(pairs) == len(dict(pairs))
    return dict(pairs)


@pytest.fixture(params=["folder", "zip", "wrapped zip"])
def read(request, tmp_path, settings):
    def read(files):
        place = write(tmp_path / "pets", files)
        if request.param != "folder":
            place = shutil.make_archive(place, "zip", *((place,) if request.param == "zip" else (tmp_path, "pets")))
        return by_content(read_support(place, settings))

    return read


IMAGES = {"images/a.png": RED, "images/b.png": BLUE}
# The first file of each is its table.
TABLES = {
    "hugging face": {"metadata.csv": "file_name,label\nimages/a.png,red\nimages/b.png,blue", **IMAGES},
    "tsv": {"set.tsv": "File name\tClass\na.png\tred\nb.png\tblue", **IMAGES},
    "another word": {"set.csv": ",image_id,colour\n0,a,red\n1,b,blue", **IMAGES},
    "json": {"set.json": json.dumps([{"img": "a.png", "label": ["red"]}, {"img": "b.png", "label": "blue"}]), **IMAGES},
    "an image named like the table": {
        "train/metadata.jsonl": lines(
            *({"file_name": f"{n}.png", "label": c} for n, c in [("metadata", "red"), (2, "blue")])
        ),
        "train/metadata.png": RED,
        "train/2.png": BLUE,
    },
    "roboflow": {"train/_classes.csv": "filename, blue, red, Unlabeled\na.png, 0, 1, 0\nb.png, 1, 0, 0\nc.png, 0, 0, 1"}
    | {"train/a.png": RED, "train/b.png": BLUE, "train/c.png": GREEN},
    "one-hot with remarks": {"t.csv": "file,red,blue,remark\na.png,1.0,0,dark\nb.png,0,1,", **IMAGES},
    "fiftyone by number": {
        "t.json": json.dumps({"classes": ["blue", "red"], "labels": {"a": 1.0, "b": "0"}}),
        **IMAGES,
    },
    "kaggle": {"labels.csv": "id,breed\n1,red\n2,blue", "sample_submission.csv": "id,label\n1,red"}
    | {"train/1.png": RED, "train/2.png": BLUE, "test/1.png": GREEN},
    "timelapse": {"t.csv": "File,RelativePath,Folder,Species\n1.png,A,x,red\n1.png,B\\2,x,blue\n1.png,,x,"}
    | {"A/1.png": RED, "B/2/1.png": BLUE, "1.png": GREEN},
    "a folder called path": {
        "t.csv": "path,filename,label\nA,1.png,red\nB,1.png,blue",
        "A/1.png": RED,
        "B/1.png": BLUE,
    },
    "a remark called folder": {"t.csv": "image,label,folder\nimages/a.png,red,x\nimages/b.png,blue,y", **IMAGES},
    "r": {"t.csv": '"image","label"\n"a.png","red"\n"b.png","blue"\n"c.png",NA', "images/c.png": GREEN, **IMAGES},
    "label studio csv": {
        "project-1.csv": "annotation_id,annotator,colour,id,image,lead_time,source\n"
        "1,1,red,7,/data/local-files/?d=images/a.png,2.5,model\n2,1,blue,8,/data/upload/1/0a1b2c3d-b.png,1,model",
        "images/a.png": RED,
        "b.png": BLUE,
    },
    "label studio json": {
        "project-1.json": json.dumps(
            [
                task("images/a.png", ["red", "red", "-green"], ["blue"]),
                task("images/b%20c.png", ["blue"]),
                task("images/c.png", ["-red"], ["green"]),
            ]
        ),
        **{"images/a.png": RED, "images/b c.png": BLUE, "images/c.png": GREEN},
    },
    "fiftyone": {
        "labels.json": json.dumps(
            {"classes": ["blue", "red"], "labels": {"a.1": 1, "b": {"label": "blue"}, "c": None}}
        ),
        **{"data/a.1.png": RED, "data/b.png": BLUE, "data/c.png": GREEN},
    },
    "parquet": {"t.parquet": as_parquet({"path": list(IMAGES), "class": ["red", "blue"]}), **IMAGES},
    "embedded": {
        "data/train-00000.parquet": as_parquet(
            {"image": [{"bytes": data, "path": None} for data in (RED, BLUE, GREEN)], "label": [1, 0, -1]},
            ["blue", "red"],
        )
    },
}


@pytest.mark.parametrize("files", TABLES.values(), ids=TABLES)
def test_images_beside_a_table_have_its_labels(read, files):
    assert read(files) == BOTH


@pytest.mark.parametrize("files", TABLES.values(), ids=TABLES)
def test_the_table_alone_gives_the_same(tmp_path, settings, files):
    assert by_content(read_support(write(tmp_path, files) / next(iter(files)), settings)) == BOTH


def test_each_split_reads_its_own_files(read, caplog):
    files = {}
    for split, (data, label) in zip(["train", "val", "test"], [*BOTH.items(), (GREEN, "green")], strict=True):
        files |= {f"{split}.csv": f"id,label\n1,{label}", f"{split}/1.png": data}
    assert read(files) == BOTH | {GREEN: "green"}
    assert "test.csv, val.csv" in caplog.text and "held out" in caplog.text


@pytest.mark.parametrize(
    ("name", "text", "labels"),
    [
        ("notes.csv", "a,b\n1,2", BOTH),
        ("notes.csv", b"\xff\xfe", BOTH),
        ("package.json", "{", BOTH),
        ("metadata.csv", "file_name,text\nred/a.png,a caption\nblue/b.png,another", BOTH),
        ("flags.csv", "image,blurred,dark\nred/a.png,1,0\nblue/b.png,0,1", BOTH),
        ("some.csv", "image,label\nred/a.png,red", BOTH),
        ("numbers.csv", "image,label\nred/a.png,0\nblue/b.png,1", BOTH),
        ("old.csv", "image,label\nred/a.png,red\nblue/b.png,red", BOTH),
        ("pile.csv", "name,label\n01.png,green", BOTH),
        ("metadata.csv", "file_name,label\nred/a.png,red\nblue/b.png,navy", {RED: "red", BLUE: "navy"}),
        ("t.csv", "image,label\nred/a.png,warm\nblue/b.png,cold", {RED: "warm", BLUE: "cold"}),
    ],
)
def test_a_table_among_class_folders(read, name, text, labels):
    assert read({"red/a.png": RED, "blue/b.png": BLUE, name: text}) == labels


def test_one_class_may_lie_beside_any_table(tmp_path, settings):
    write(tmp_path, {"good/a.png": RED, "good/log.csv": "file,width\na.png,40", "good/a.txt": "a 1 2 3 4"})
    assert read_support(tmp_path, settings).labels == ["good"]


@pytest.mark.parametrize(
    "files",
    [
        {"train/good/0.png": RED, "test/crack/0.png": BLUE, "test/dent/0.png": GREEN, "ground_truth/dent/x.png": MASK},
        {"train/good/0.png": RED, "validation/crack/0.png": BLUE, "test_public/dent/0.png": GREEN}
        | {"test_public/ground_truth/dent/x.png": MASK},
        {"Data/Images/good/0.png": RED, "Data/Images/crack/0.png": BLUE, "Data/Images/dent/0.png": GREEN}
        | {"Data/Masks/dent/0.png": MASK, "image_anno.csv": "image,label\npets/Data/Images/good/0.png,normal"},
        {"good/0.png": RED, "crack/0.png": BLUE, "dent/0.png": GREEN, "mask/dent/0.png": MASK},
    ],
)
def test_an_inspection_set_keeps_its_good_parts_and_has_no_masks(read, files):
    assert read(files) == {RED: "good", BLUE: "crack", GREEN: "dent"}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"labels/a.txt": "0 0.5 0.5 1 1", "notes.json": "{}", **IMAGES}, "detection .* YOLO"),
        ({"train/images/a.png": RED, "train/labels/a.txt": "0 .5 .5 1 1", "valid/images/b.png": BLUE}, "YOLO"),
        ({"annotations/instances_default.json": "", "images/default/a.png": RED}, "COCO"),
        ({"result.json": '{"images": [], "annotations": []}', **IMAGES}, "COCO"),
        ({"VOC2007/JPEGImages/a.png": RED, "VOC2007/Annotations/a.xml": "<annotation/>"}, "Pascal VOC"),
        ({"masks/a.png": MASK, "masks/b.png": MASK, **IMAGES}, "segmentation, with masks"),
        ({"t.csv": "filename,class,xmin\na.png,red,3", **IMAGES}, "detection .* boxes"),
        ({"nut/train/good/0.png": RED, "bolt/train/good/0.png": BLUE}, "inspection set for each of bolt, nut"),
        ({"t.csv": "image,colour,size\na.png,red,3", **IMAGES}, "no column called label.*colour, size"),
        ({"t.csv": "image,label\na.png,red\na.png,blue", **IMAGES}, "line 2.*line 3.*'red' and 'blue'.*one label"),
        ({"t.csv": "image,red,blue,green\na.png,x,0,0\nb.png,0,1,0", **IMAGES}, "write only 0 and 1"),
        ({"t.csv": "image,red,blue\na.png,1,1", **IMAGES}, "'red' and 'blue', but an image has one label"),
        ({"t.csv": "image,label\na.png,\"['red', 'blue']\"", **IMAGES}, "'red' and 'blue', but"),
        ({"t.jsonl": lines({"image": "a.png", "labels": ["red", "blue"]}), **IMAGES}, "'red' and 'blue', but"),
        ({"t.json": json.dumps([task("images/a.png", ["red", "blue"])]), **IMAGES}, "'red' and 'blue', but"),
        ({"t.jsonl": '{"image": "a.png", "label": "red"}\n{"ima', **IMAGES}, "line 2 is not valid JSON"),
        ({"t.csv": "image,label", **IMAGES}, "has no rows"),
        ({"t.parquet": b"PAR1", **IMAGES}, "not Parquet, or is damaged"),
        ({"t.csv": "id,label\na,red", "images/a.jpg": GREEN, **IMAGES}, "a may be any of"),
        ({"t.csv": "File,RelativePath,label\na.png,B,red", "a.png": RED}, "there is no file B/a.png"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(read, files, cause):
    with pytest.raises(TaskError, match=cause):
        read(files)


@pytest.mark.parametrize(
    "name", ["a_mask.png", "a.png.mask.png", "mask_a.png", "masks/a.png", "a-thumb.png", "a_gt_1.png"]
)
def test_masks_and_thumbnails_are_no_examples_and_no_targets(tmp_path, settings, caplog, name):
    write(tmp_path, {"red/a.png": RED, f"red/{name}": MASK, "blue/b.png": BLUE})
    assert by_content(read_support(tmp_path, settings)) == BOTH
    assert "left out 1 item" in caplog.text and name in caplog.text
    assert [source.name for source in read_targets(tmp_path / "red", settings)] == ["a.png"]
    assert len(read_target_paths([str(tmp_path / "red" / file) for file in ("a.png", name)], settings)) == 1


@pytest.mark.parametrize("name", ["mask/1.jpg", "labels/1.jpg", "images/1_mask.jpg"])
def test_a_photo_with_the_name_of_a_mask_stays(read, name):
    assert read({"images/1.png": RED, name: FACE, "blue/1.png": BLUE})[FACE] == name.partition("/")[0]


def test_a_class_called_like_a_missing_value_is_kept_or_named(tmp_path, settings, caplog):
    write(tmp_path, {"a.png": RED, "b.png": BLUE, "c.png": GREEN})
    for text, labels in [
        ('image,label\na.png,"NA"\nb.png,none\nc.png,Nan', ["NA", "none", "Nan"]),
        ("name,label,confidence\na.png,NA,0.9", ["NA"]),
        ("name,label,check\na.png,no_label,1f", ["no_label"]),
    ]:
        assert read_support(toy.write(tmp_path / "t.csv", text.encode()), settings).labels == labels
    assert not caplog.text
    assert read_support(toy.write(tmp_path / "t.csv", b"image,label\na.png,NA\nb.png,EU"), settings).labels == ["EU"]
    assert 'NA is read as no label in 1 row: if it is a class, write it in quotes, as "NA"' in caplog.text


def test_copies_in_two_classes_are_named(tmp_path, settings, caplog):
    write(tmp_path / "set", {"red/a.png": RED, "blue/b.png": BLUE, "blue/c.png": RED})
    for support in (tmp_path / "set", shutil.make_archive(tmp_path / "set", "zip", tmp_path / "set")):
        caplog.clear()
        assert len(read_support(support, settings).sources) == 3
        assert "(blue/c.png, red/a.png) has the labels 'blue' and 'red', but an image has one label" in caplog.text


def test_a_table_without_its_images_still_has_entries(tmp_path, settings):
    tasks = [task("x/a.png", ["red"], name="a.png", check="1f"), task("b.png", [], ["blue"]), task("c.png")]
    write(tmp_path, {"t.json": json.dumps(tasks), "t.jsonl": lines({"file_name": "a.png", "label": 7})})
    entries = read_entries(tmp_path / "t.json", settings).entries
    assert [(entry.name, entry.image, entry.label, entry.cells["source"]) for entry in entries] == [
        ("a.png", None, "red", "person"),
        ("b.png", None, "blue", "model"),
        ("c.png", None, None, "model"),
    ]
    assert entries[0].cells["check"] == "1f"
    assert read_entries(tmp_path / "t.jsonl", settings).entries[0].label == 7


def zipped(files):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def test_a_table_in_a_zip_reads_nothing_from_the_disk(tmp_path, settings, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"own.png": RED}))
    for path in (tmp_path / "own.png", "own.png", "../own.png"):
        with pytest.raises(ImageError, match="there is no file"):
            read_support(zipped({"t.csv": f"name,label\n{path},red", **IMAGES}), settings)


def test_a_small_zip_cannot_unpack_to_a_huge_table(settings):
    repeated = pa.DictionaryArray.from_arrays([0] * 300, [bytes(1 << 20)])
    parquet.write_table(pa.table({"image": repeated, "label": ["a"] * 300}), file := io.BytesIO(), store_schema=False)
    for files in ({"t.json": " " * (33 << 20)}, {"t.parquet": file.getvalue()}):
        with pytest.raises(LimitError, match="unpack it"):
            read_support(zipped(files), settings)


def test_a_reader_of_class_folders_alone_does_not_take_images_for_a_class(tmp_path):
    with pytest.raises(TaskError, match=r"has its labels in metadata\.csv"):
        list_classes(write(tmp_path, TABLES["hugging face"]))


@pytest.mark.parametrize("seed", range(10))
def test_any_labels_read_alike_from_a_frame_and_from_the_files_that_pandas_writes(tmp_path, settings, seed):
    draw = random.Random(seed)
    labels = draw.choices(["NA", "none", "007", "a, b", 'say "x"', "猫", "images", "mask", "[x]"], k=5)
    paths = [str(toy.write(tmp_path / f"{n}.png", toy.png("red", n))) for n in range(5)]
    frame = pd.DataFrame({draw.choice(["FileName", "image_id", "path"]): paths, draw.choice(["class", "kind"]): labels})
    frame.to_csv(tmp_path / "t.csv", quoting=csv.QUOTE_NONNUMERIC, sep=draw.choice(",;\t"))
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    frame.to_parquet(tmp_path / "t.parquet")
    for support in (frame, *tmp_path.glob("t.*")):
        assert read_support(support, settings).labels == labels


def test_frames_may_be_one_hot_and_have_a_column_of_folders(tmp_path, settings, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"1.png": RED, "B/1.png": BLUE}))
    frame = pd.DataFrame({"File": ["1.png"] * 2, "RelativePath": [None, "B"], "red": [1, 0], "blue": [0, 1]})
    assert by_content(read_support(frame, settings)) == BOTH
    with pytest.raises(TaskError, match="'red' and 'blue', but an image has one label"):
        read_support(pd.DataFrame({"image": ["1.png"], "labels": [["red", "blue"]]}), settings)
