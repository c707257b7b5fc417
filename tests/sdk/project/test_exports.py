import shutil

import pytest

from handful import OutputError, TaskError
from handful.project import FORMATS, Project
from tests import toy
from tests.sdk.project.tools import contents, read_csv, read_export


@pytest.fixture
def fresh(tmp_path, photos, toy_model):
    with Project(tmp_path / "fresh.project", photos, toy_model) as project:
        yield project


def test_the_csv_keeps_people_and_the_model_apart_and_its_text_stays_text(started, tmp_path):
    started.label({"006.png": None, "008.png": "=1+1"})
    started.export(tmp_path / "labels.csv")
    rows = {row["name"]: row for row in read_csv(tmp_path / "labels.csv")}
    assert list(rows["006.png"].values())[:5] == ["006.png", "", "person", "", ""]
    assert rows["008.png"]["label"] == "'=1+1"
    for guess in started.result():
        assert float(rows[guess.name]["confidence"]) == pytest.approx(guess.confidence, abs=1e-6)
    started.export(tmp_path / "labels.csv", person_only=True)
    assert {row["name"] for row in read_csv(tmp_path / "labels.csv")} == started.labels.keys()


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_replaces_nothing_of_the_users(started, tmp_path, photos, format):
    before = contents(photos)
    for path in (photos, photos / "000.png"):
        with pytest.raises(OutputError):
            started.export(path, format)
    started.export(path := tmp_path / "out", format)
    if FORMATS[format]:
        path.write_bytes(path.read_bytes() + b"a correction")
    with pytest.raises(OutputError):
        started.export(path, format)
    assert contents(photos) == before


@pytest.mark.parametrize("format", ["folders", "imagefolder", "fiftyone"])
def test_awkward_names_stay_distinct_and_inside(started, tmp_path, photos, format):
    names = ["a.png", "a.jpg", "A.png", "test/a.png", "a.b.png", "a.b.jpg", "metadata.jsonl", "no ending"]
    for number, name in enumerate(names):
        toy.write(photos / name, toy.png("red", 500 + number))
    started.refresh()
    started.label({"a.png": "../up", "a.jpg": "_unknown", "A.png": "Red"})
    started.export(tmp_path / "out/set", format)
    assert sorted(read_export(tmp_path / "out/set", format, photos)) == sorted(started.names)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["set"]


def test_the_classifier_answers_as_the_project_does(started, tmp_path, photos, toy_model):
    started.rename_class("red", 3)
    started.export(tmp_path / "c.handful", "classifier")
    ours = started.result()
    theirs = toy_model.adapt_and_predict(tmp_path / "c.handful", [photos / name for name in ours.names])
    assert theirs.classes == ours.classes == ["blue", "green", 3]
    assert theirs.probabilities == pytest.approx(ours.probabilities, abs=1e-5)


@pytest.mark.parametrize("replaced", [["002.png", "005.png"], ["000.png", "001.png", "002.png", "004.png", "005.png"]])
def test_the_classifier_keeps_the_examples_that_a_new_card_replaced(started, fresh, truth, toy_model, replaced):
    for seed, name in enumerate(replaced, 700):
        toy.write(started.images / name, toy.png(truth[name], seed))
    started.export(path := started.folder.parent / "card.handful", "classifier")
    ours = started.result()
    theirs = toy_model.adapt_and_predict(path, [started.images / name for name in ours.names])
    assert theirs.classes == started.classes
    assert theirs.probabilities == pytest.approx(ours.probabilities, abs=1e-5)
    fresh.import_labels(path)
    assert fresh.labels == started.labels and fresh.labels.keys().isdisjoint(replaced)


def test_class_folders_are_matched_by_content(fresh, tmp_path, photos):
    toy.write(tmp_path / "sorted/sea/renamed.png", (photos / "more/003.png").read_bytes())
    toy.write(tmp_path / "sorted/sea/000.png", toy.png("blue", 999))
    imported = fresh.import_labels(tmp_path / "sorted")
    assert (fresh.labels, imported.matched, imported.unmatched) == ({"more/003.png": "sea"}, 1, ["sea/000.png"])
    shutil.copytree(tmp_path / "sorted/sea", tmp_path / "sorted/sky")
    with pytest.raises(TaskError, match="two labels"):
        fresh.import_labels(tmp_path / "sorted")


def test_a_table_is_read_as_people_save_it(fresh, tmp_path):
    fresh.label({"001.png": 1})
    rows = "Label;Image\r\n1;photos\\000.png\r\n\r\nsea;more/003.png\r\nsky;007.png\r\n;002.png\r\n"
    (tmp_path / "labels.csv").write_text(rows, encoding="utf-8-sig")
    fresh.import_labels(tmp_path / "labels.csv")
    assert fresh.labels == {"001.png": 1, "000.png": 1, "more/003.png": "sea", "more/007.png": "sky"}
