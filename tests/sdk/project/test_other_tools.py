"""Each export, loaded by the tool that it is for. A test skips where its tool is not installed."""

import json
from pathlib import Path

import pytest

from tests import toy

pytestmark = pytest.mark.filterwarnings("ignore")  # Theirs.

LABELLING_CONFIG = """<View>
  <Image name="image" value="$image"/>
  <Choices name="label" toName="image">{}</Choices>
</View>"""


@pytest.fixture
def expected(started, photos, tmp_path, monkeypatch):
    """{name: (label, source)} of a project with awkward names."""
    for variable in ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "FIFTYONE_DO_NOT_TRACK"):
        monkeypatch.setenv(variable, "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    for number, name in enumerate(["test/000.png", "test-1.png", "a.b é#%.PNG", "a.b é#%.jpg"]):
        toy.write(photos / name, toy.png("red", 500 + number))
    started.refresh()
    started.label({"006.png": None, "test/000.png": "007"})
    return {row.name: (row.label, row.source) for row in started.rows()}


def test_datasets_loads_the_imagefolder(started, expected, photos, tmp_path):
    datasets = pytest.importorskip("datasets")
    started.export(tmp_path / "out", "imagefolder")
    splits = datasets.load_dataset("imagefolder", data_dir=str(tmp_path / "out"), cache_dir=str(tmp_path / "cache"))
    assert list(splits) == ["train"]
    assert {row["name"]: (row["label"], row["source"]) for row in splits["train"]} == expected
    for row in splits["train"]:
        assert toy.encode(row["image"]) == (photos / row["name"]).read_bytes()


def test_fiftyone_imports_its_data_set(started, expected, photos, tmp_path):
    fiftyone = pytest.importorskip("fiftyone")
    started.export(tmp_path / "out", "fiftyone")
    dataset = fiftyone.Dataset.from_dir(str(tmp_path / "out"), fiftyone.types.FiftyOneImageClassificationDataset)
    name_of = {(photos / name).read_bytes(): name for name in expected}
    found = {name_of[Path(sample.filepath).read_bytes()]: sample.ground_truth for sample in dataset}
    assert {
        name: (label.label, label.source) if label else (None, "person") for name, label in found.items()
    } == expected


def test_label_studio_accepts_the_tasks(started, expected, tmp_path):
    label_interface = pytest.importorskip("label_studio_sdk.label_interface")
    started.export(tmp_path / "tasks.json", "label-studio")
    choices = "".join(f'<Choice value="{label}"/>' for label in started.classes)
    interface = label_interface.LabelInterface(LABELLING_CONFIG.format(choices))
    tasks = json.loads((tmp_path / "tasks.json").read_text())
    assert {task["data"]["name"] for task in tasks} == expected.keys()
    for task in tasks:
        assert interface.validate_task({"data": task["data"]})
        assert all(map(interface.validate_annotation, task.get("annotations", [])))
        assert all(map(interface.validate_prediction, task.get("predictions", [])))
    guess = next(task["predictions"][0] for task in tasks if "predictions" in task)
    guess["result"][0]["value"]["choices"] = ["no such class"]
    assert not interface.validate_prediction(guess)
