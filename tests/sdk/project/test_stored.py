"""Each fixture was written by its format version, and must open for ever."""

import shutil
from pathlib import Path

from PIL import Image

from handful.project import Project

FIXTURES = Path(__file__).parents[2] / "fixtures"


def test_a_project_of_version_1_opens_whole_and_goes_on(tmp_path):
    shutil.copytree(FIXTURES / "project-v1", tmp_path / "kept")
    with Project(tmp_path / "kept/project", model=FIXTURES / "toy-bundle-v1") as project:
        assert project.classes == ["blue", "green", "rouge", 7]
        assert project.labels == {
            "000.png": "blue",
            "001.png": "green",
            "002.png": "rouge",
            "more/003.png": None,
            "005.png": "rouge",
            "006.png": "blue",
            "more/007.png": "green",
        }
        assert len(project.history()) == 12
        assert "from 2 audited" in str(project.estimate())
        assert {row.name: row.label for row in project.result()} == {"004.png": "green", "008.png": "rouge"}
        project.undo()
        assert "006.png" not in (labels := project.labels)
    with Project(tmp_path / "kept/project", model=FIXTURES / "toy-bundle-v1") as upgraded:
        assert (upgraded.labels, len(upgraded.history())) == (labels, 13)


def test_a_project_of_version_2_opens_whole_and_knows_its_pictures(tmp_path):
    shutil.copytree(FIXTURES / "project-v2", tmp_path / "kept")
    with Image.open(path := tmp_path / "kept/photos/000.png") as image:
        image.resize((60, 45)).save(path)
    with Project(tmp_path / "kept/project", model=FIXTURES / "toy-bundle-v1") as project:
        assert project.labels == {"000.png": "blue", "001.jpg": 7, "002.png": None}
        assert [step.action for step in project.history()] == ["carry", "undo", "label", "carry", "import", "label"]


def test_a_project_of_version_3_keeps_its_words_under_a_model_that_reads_none(tmp_path, caplog):
    shutil.copytree(FIXTURES / "project-v3", tmp_path / "kept")
    with Project(tmp_path / "kept/project", model=FIXTURES / "toy-bundle-v1") as project:
        assert project.words == {"red": ["a red thing", "crimson"], 7: ["blue"]}
        assert (project.classes, project.labels) == (["red", 7, "green"], {"000.png": "red"})
        assert project.status().taught == project.result().classes == ["red"]
    assert "the classes' words are kept but not used: they need the model accurate" in caplog.text
