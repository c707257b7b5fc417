"""Every export comes back as it went: untouched, corrected, saved again by a spreadsheet, or out of date."""

import csv
import json
import random
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image

from handful import TaskError
from handful.project import FORMATS, Project
from tests import toy
from tests.sdk.project.tools import contents, exported, read_csv, read_export, write_csv, write_photos

AWKWARD = [
    "007",
    "7",
    8,
    "1.50",
    "TRUE",
    "true",
    "NA",
    "=1+1",
    "'+x",
    "1-2",
    "a,b;c",
    'say "a"',
    "猫",
    "no_label",
    "a/b",
]
TABLES = sorted(FORMATS.keys() - {"classifier"})


@pytest.fixture
def fresh(tmp_path, photos, toy_model):
    with Project(tmp_path / "fresh.project", photos, toy_model) as project:
        yield project


def label_awkwardly(project, seed):
    chance = random.Random(seed)
    classes = [*chance.sample(AWKWARD, 5), None]
    project.label({name: classes[place % 6] for place, name in enumerate(chance.sample(project.names, 12))})
    return chance


def support_labels(model, support, photos):
    """By the pixels of each example, since a copy has another name."""
    classifier = model.adapt(support)
    result = classifier.predict(photos, transductive=False)
    examples = sum(map(len, classifier.examples.values())) + len(classifier.none_of_these)
    known = {row.name: row.label if row.unknown < 0.5 else None for row in result if row.unknown in (0, 1)}
    return known, examples


def correct(path, format, name, label, photos):
    """As a person would, in the tool that the format is for."""
    if format == "csv":
        write_csv(path, [row | {"label": label or ""} if row["name"] == name else row for row in read_csv(path)])
    elif format == "folders":
        copy = next(path / copy for copy, data in contents(path).items() if data == (photos / name).read_bytes())
        (home := path / (label or "_unknown")).mkdir(exist_ok=True)
        copy.rename(home / copy.name)
    elif format == "imagefolder":
        rows = map(json.loads, (table := path / "train/metadata.jsonl").read_text().splitlines())
        table.write_text("\n".join(json.dumps(row | {"label": label} if row["name"] == name else row) for row in rows))
    elif format == "fiftyone":
        content = json.loads((table := path / "labels.json").read_text())
        stem = next(stem for stem, origin in content["handful"].items() if origin["name"] == name)
        content["labels"][stem] = label
        table.write_text(json.dumps(content))
    else:
        tasks = json.loads(path.read_text())
        for task in tasks:
            task["predictions"] = [1] * len(task.get("predictions", []))  # Label Studio exports their numbers.
            if task["data"]["name"] == name:
                task["annotations"] = [{"result": [{"value": {"choices": [label]}}] if label else []}]
        path.write_text(json.dumps(tasks))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("format", FORMATS)
def test_an_untouched_export_gives_the_persons_labels(project, fresh, photos, toy_model, tmp_path, format, seed):
    label_awkwardly(project, seed)
    path = exported(project, tmp_path, format)
    assert project.import_labels(path).step is None
    imported = fresh.import_labels(path)
    assert (fresh.labels, imported.warnings) == (project.labels, [])
    known, examples = support_labels(toy_model, path, photos)
    assert project.labels.items() <= known.items() and examples == len(project.labels)
    fresh.undo()
    assert fresh.labels == {} and fresh.import_labels(path).matched == len(fresh.labels) == 12


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("format", TABLES)
def test_corrections_are_the_persons_labels(started, fresh, photos, toy_model, tmp_path, format, seed):
    chance, path = random.Random(seed), exported(started, tmp_path, format)
    now = {row.name: row.label for row in started.rows()}
    names = [chance.choice(sorted(started.labels)), *chance.sample(started.result().names, 4)]
    corrections = {name: chance.choice([each for each in ("red", "cap", None) if each != now[name]]) for name in names}
    for name, label in corrections.items():
        correct(path, format, name, label, photos)
    expected = started.labels | corrections
    assert sorted(started.import_labels(path).changed) == sorted(corrections)
    fresh.import_labels(path)
    assert started.labels == fresh.labels == expected
    known, examples = support_labels(toy_model, path, photos)
    assert expected.items() <= known.items() and examples == len(expected)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("format", FORMATS)
def test_an_old_export_undoes_nothing(project, fresh, photos, toy_model, tmp_path, format, seed):
    chance = label_awkwardly(project, seed)
    path, then = exported(project, tmp_path, format), {(photos / n).read_bytes(): v for n, v in project.labels.items()}
    relabelled, unlabelled, *swapped = chance.sample(sorted(project.labels), 4)
    project.label({relabelled: "later"})
    project.unlabel([unlabelled])
    project.rename_class(project.classes[0], "renamed")
    project.merge_classes(*project.classes[1:3])
    project.remove_class(project.classes[2])
    for old, new in [(swapped[0], "spare"), (swapped[1], swapped[0]), ("spare", swapped[1])]:
        (photos / old).rename(photos / new)
    before = project.labels
    imported = project.import_labels(path)
    assert (project.labels, imported.step) == (before, None)
    assert {relabelled, unlabelled} <= set(imported.conflicts) and "later decision" in imported.summary

    fresh.import_labels(path)
    assert {(photos / name).read_bytes(): label for name, label in fresh.labels.items()} == then
    assert fresh.labels.items() <= support_labels(toy_model, path, photos)[0].items()


def test_a_correction_follows_a_rename_and_gives_way_to_a_later_label(started, photos, tmp_path):
    path = exported(started, tmp_path, "csv")
    for name in ("006.png", "009.png", "001.png"):
        correct(path, "csv", name, "red", photos)
    started.rename_class("red", "crimson")
    started.label({"009.png": "green"})
    imported = started.import_labels(path)
    assert [started.labels[name] for name in ("006.png", "009.png", "001.png")] == ["crimson", "green", "crimson"]
    assert (imported.conflicts, imported.overwritten) == (["009.png"], ["001.png"])


@pytest.mark.parametrize("format", TABLES)
def test_a_correction_that_was_imported_and_then_reverted_stays_reverted(started, photos, tmp_path, format):
    path, before = exported(started, tmp_path, format), started.labels
    for name in ("000.png", "006.png"):  # A row of the person's, and one of the model's.
        correct(path, format, name, "red", photos)
    started.import_labels(path)
    started.undo()
    assert sorted(started.import_labels(path).changed) == ["000.png", "006.png"]
    started.label({"000.png": "blue"})
    started.unlabel(["006.png"])
    correct(path, format, "009.png", "red", photos)
    assert sorted(started.import_labels(path).conflicts) == ["000.png", "006.png"]
    assert started.labels == before | {"009.png": "red"}


SPREADSHEET = {
    "007": "7",
    "1.50": "1,5",
    "1e3": "1.00E+03",
    "true": "TRUE",
    "1-2": "02-Jan",
    "2024-03-01": "3/1/2024",
    "MARCH1": "01-Mar",
    "12345678901234567": "1.23457E+16",
    "5%": "0.05",
    "猫": "?",
}


@pytest.mark.parametrize("has_check", [True, False])
@pytest.mark.parametrize(("label", "saved"), SPREADSHEET.items())
def test_a_spreadsheet_renames_no_class(started, fresh, tmp_path, label, saved, has_check):
    started.rename_class("red", label)
    rows = read_csv(path := exported(started, tmp_path, "csv"))
    rows = [row | {"label": saved} if row["label"] == label else row for row in reversed(rows)]
    write_csv(path, [row if has_check else row | {"check": ""} for row in rows], delimiter=";", quoting=csv.QUOTE_ALL)
    assert started.import_labels(path).step is None
    if has_check:
        fresh.import_labels(path)
        assert fresh.labels == started.labels


def test_classes_that_a_spreadsheet_makes_alike_stay_apart(started, photos, tmp_path):
    started.rename_class("red", "007")
    started.rename_class("blue", "7")
    path = exported(started, tmp_path, "csv")
    correct(path, "csv", "002.png", "7", photos)  # The other rows of 007 are intact, so a person did this.
    assert started.import_labels(path).changed == ["002.png"]
    started.undo()
    write_csv(path, [row | {"label": row["label"].lstrip("0")} for row in read_csv(path)])
    assert started.import_labels(path).step is None
    correct(path, "csv", "001.png", "7", photos)
    with pytest.raises(TaskError, match="'007', '7'"):
        started.import_labels(path)


def test_a_row_without_its_check_is_corrected_by_a_new_class_or_by_its_source(started, tmp_path):
    path = exported(started, tmp_path, "csv")
    rows = {row["name"]: dict(list(row.items())[:4]) for row in read_csv(path)}
    rows["006.png"]["label"], rows["008.png"]["source"], rows["009.png"]["label"] = "cap", "Person", "red"
    write_csv(path, list(rows.values()))
    started.label({"000.png": "green"})
    imported = started.import_labels(path)
    assert (imported.changed, imported.conflicts) == (["008.png", "006.png"], ["000.png"])
    assert "cannot see a correction in 16 rows" in imported.summary


def test_renaming_an_exported_folder_checks_none_of_the_models_labels(started, fresh, tmp_path):
    path = exported(started, tmp_path, "folders")
    (path / "red").rename(path / "crimson")
    fresh.import_labels(shutil.make_archive(tmp_path / "zipped", "zip", tmp_path, path.name))
    assert fresh.labels == {name: label.replace("red", "crimson") for name, label in started.labels.items()}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("labels", [{"blue": "blue", "green": "green", "red": None}, {"blue": "blue"}])
def test_every_export_has_the_answer_none_of_these(project, truth, photos, toy_model, tmp_path, format, labels):
    project.label({name: labels[colour] for name, colour in list(truth.items())[:15] if colour in labels})
    rows = {row.name: row for row in project.rows()}
    assert all(row.label is None for name, row in rows.items() if truth[name] == "red")
    assert any(row.label == "blue" and row.source == "model" for row in rows.values())
    for guess in project.proposals(project.result().names):
        assert (guess.label, guess.confidence) == (rows[guess.name].label, rows[guess.name].confidence)
    path = exported(project, tmp_path, format)
    if format != "classifier":
        assert read_export(path, format, photos) == {name: (row.label, row.source) for name, row in rows.items()}
    theirs = toy_model.adapt_and_predict(path, [photos / name for name in project.result().names])
    assert sorted(theirs.classes) == project.classes
    assert theirs.unknown == pytest.approx(project.result().unknown, abs=1e-5)


@pytest.mark.parametrize("format", ["imagefolder", "fiftyone"])
def test_copies_that_other_tools_cannot_open_are_converted_and_come_back(started, fresh, photos, tmp_path, format):
    toy.write(photos / "a.avif", toy.encode(toy.pixels("red", 50), "AVIF"))
    toy.write(photos / "b::c.jpg", toy.png("red", 51))
    tifffile.imwrite(photos / "d.tif", toy.pixels("red", 52).astype(np.float32) / 255, photometric="rgb")
    started.label(dict.fromkeys(["a.avif", "b::c.jpg", "d.tif"], "red"))
    path = exported(started, tmp_path, format)
    for name in ("a.png", "b__c.png", "d.png"):
        with Image.open(next(path.rglob(name)), formats=["PNG"]) as image:
            assert np.asarray(image).mean((0, 1)).argmax() == 0
    fresh.import_labels(path)
    assert fresh.labels == started.labels


def test_label_studio_finds_the_images_below_its_document_root(started, photos, tmp_path):
    for task in json.loads(exported(started, tmp_path, "label-studio").read_text()):
        assert task["data"]["image"] == f"/data/local-files/?d={photos.name}/{task['data']['name']}"


KILLED_EXPORT = """
import os, signal, sys
from handful.project import Project, exporting
put = exporting.put
exporting.put = lambda *given, **options: (put(*given, **options), os.kill(os.getpid(), signal.SIGKILL))
Project(sys.argv[1], model=sys.argv[2]).export(sys.argv[3], "imagefolder")
"""


def test_the_next_export_removes_what_a_killed_one_left(started, toy_bundle, tmp_path):
    command = [sys.executable, "-c", KILLED_EXPORT, started.folder, toy_bundle, out := tmp_path / "out"]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    assert [path.name[0] for path in out.iterdir()] == ["."]
    started.export(out, "imagefolder")
    assert [path.name for path in out.iterdir()] == ["train"]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("more/003.png", "more/003.png"),
        ("003.png", "more/003.png"),
        ("003", "more/003.png"),
        ("images/more/003.png", "more/003.png"),
        ("images/000.png", "000.png"),
        ("D:\\work\\photos\\more\\003.png", "more/003.png"),
        ("less/003.png", None),
        ("less/000.png", None),
        ("less/images/000.png", None),
        ("/elsewhere/less/000.png", None),
        ("000.jpg", None),
    ],
)
def test_a_path_matches_only_where_its_folders_agree(fresh, tmp_path, row, expected):
    write_csv(path := tmp_path / "tables/labels.csv", [{"image": name, "label": "sea"} for name in (row, "001.png")])
    imported = fresh.import_labels(path)
    assert fresh.labels.keys() - {"001.png"} == {expected} - {None}
    assert len(imported.unmatched) == (expected is None)


def test_a_tables_own_images_say_which_pictures_it_means(fresh, photos, tmp_path):
    write_photos(tmp_path / "old", seed=1)
    shutil.copy(photos / "001.png", tmp_path / "old/000.png")
    Image.open(photos / "004.png").resize((80, 60)).save(tmp_path / "old/004.png", "JPEG", quality=90)
    rows = [{"image": name, "label": name[:3] + "!"} for name in ("000.png", "002.png", "004.png")]
    write_csv(path := tmp_path / "old/labels.csv", rows)
    assert fresh.import_labels(path).unmatched == ["002.png"]
    assert fresh.labels == {"001.png": "000!", "004.png": "004!"}
