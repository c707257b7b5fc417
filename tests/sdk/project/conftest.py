import pytest

from handful.project import Project
from tests.sdk.project.tools import write_photos


@pytest.fixture
def truth(tmp_path):
    """The colour of each of the 24 images in `photos`, by name."""
    return write_photos(tmp_path / "photos")


@pytest.fixture
def photos(tmp_path, truth):
    return tmp_path / "photos"


@pytest.fixture
def project(tmp_path, photos, toy_model):
    with Project(tmp_path / "work.project", photos, toy_model) as project:
        yield project


@pytest.fixture
def started(project, truth):
    """The project, with two labels of each colour."""
    project.label(dict(list(truth.items())[:6]))
    return project
