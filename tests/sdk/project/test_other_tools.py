"""Each export, loaded by the tool that it is for. `.ci/other-tools` installs those tools and runs these tests."""

import json
import socket
import subprocess
from pathlib import Path

import pytest

from tests import toy

pytestmark = [pytest.mark.other_tools, pytest.mark.filterwarnings("ignore")]  # The warnings are theirs.

LABELLING_CONFIG = """<View>
  <Image name="image" value="$image"/>
  <Choices name="label" toName="image">{}</Choices>
</View>"""


@pytest.fixture(scope="module")
def fiftyone(tmp_path_factory):
    """With a MongoDB of its own, which FiftyOne waits for."""
    folder = tmp_path_factory.mktemp("fiftyone")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["mongod", f"--dbpath={folder}", "--bind_ip=127.0.0.1", f"--port={port}", "--nounixsocket"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("FIFTYONE_DATABASE_URI", f"mongodb://127.0.0.1:{port}")
        patch.setenv("FIFTYONE_CONFIG_PATH", str(folder / "config.json"))
        try:
            import fiftyone

            yield fiftyone
        finally:
            server.terminate()


@pytest.fixture
def expected(started, photos):
    """{name: (label, source)} of a project with awkward names."""
    for number, name in enumerate(["test/000.png", "test-1.png", "a.b é#%.PNG", "a.b é#%.jpg"]):
        toy.write(photos / name, toy.png("red", 500 + number))
    started.refresh()
    started.label({"006.png": None, "test/000.png": "007"})
    return {row.name: (row.label, row.source) for row in started.rows()}


def test_datasets_loads_the_imagefolder(started, expected, photos, tmp_path):
    import datasets

    started.export(tmp_path / "out", "imagefolder")
    splits = datasets.load_dataset("imagefolder", data_dir=str(tmp_path / "out"), cache_dir=str(tmp_path / "cache"))
    assert list(splits) == ["train"]
    assert {row["name"]: (row["label"], row["source"]) for row in splits["train"]} == expected
    for row in splits["train"]:
        assert toy.encode(row["image"]) == (photos / row["name"]).read_bytes()


def test_fiftyone_imports_its_data_set(fiftyone, started, expected, photos, tmp_path):
    started.export(tmp_path / "out", "fiftyone")
    dataset = fiftyone.Dataset.from_dir(str(tmp_path / "out"), fiftyone.types.FiftyOneImageClassificationDataset)
    name_of = {(photos / name).read_bytes(): name for name in expected}
    found = {name_of[Path(sample.filepath).read_bytes()]: sample.ground_truth for sample in dataset}
    # In FiftyOne the source is an attribute of the label, so an image without a label has none.
    assert {name: (label.label, label.source) if label else None for name, label in found.items()} == {
        name: None if label is None else (label, source) for name, (label, source) in expected.items()
    }


def test_label_studio_accepts_the_tasks(started, expected, tmp_path):
    from label_studio_sdk import label_interface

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
