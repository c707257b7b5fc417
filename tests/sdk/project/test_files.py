import os
import shutil
import sqlite3
import threading
from contextlib import closing

import pytest

import handful
from handful import TaskError
from handful.project import Project
from tests import toy
from tests.sdk.project.tools import contents, write_photos


@pytest.fixture
def embedded(toy_model, monkeypatch):
    """The names that the model is asked to embed from now on."""
    names, stream = [], toy_model.pipeline.encoder.stream
    monkeypatch.setattr(
        toy_model.pipeline.encoder, "stream", lambda sources: names.extend(s.name for s in sources) or stream(sources)
    )
    return names


def reopened(project, **options):
    project.close()
    return Project(project.folder, model=project.model, **options)


def test_labels_follow_files_that_are_moved_swapped_and_edited(started, photos, embedded, caplog):
    (photos / "000.png").rename(photos / "more/first.png")
    toy.write(photos / "000.png", toy.png("red", 555))  # A camera has used the name again.
    for old, new in [("001.png", "x"), ("002.png", "001.png"), ("x", "002.png")]:
        (photos / old).rename(photos / new)
    toy.write(photos / "004.png", toy.encode(toy.pixels("green", 4), "JPEG", quality=80))
    with reopened(started) as project:
        assert project.labels == {
            **{"more/first.png": "blue", "002.png": "green", "001.png": "red"},
            **{"more/003.png": "blue", "004.png": "green", "005.png": "red"},
        }
        assert {row.name: row.label for row in project.result()}["000.png"] == "red"
    assert sorted(embedded) == ["000.png", "004.png"]
    assert "show the same pictures, so they keep their labels: 004.png" in caplog.text


def test_a_deleted_file_keeps_its_label_until_it_returns(started, photos):
    data = (photos / "000.png").read_bytes()
    (photos / "000.png").unlink()
    (photos / "006.png").unlink()
    with reopened(started) as project:
        assert (project.status().missing, project.labels["000.png"]) == (["000.png"], "blue")
        assert {"000.png", "006.png"}.isdisjoint(project.names + project.result().names + project.suggest(30))
        toy.write(photos / "back/again.png", data)
        project.refresh()
        assert (project.status().missing, project.labels["back/again.png"]) == ([], "blue")


def test_a_label_passes_to_a_copy_only_when_its_own_file_goes(started, photos):
    shutil.copy(photos / "000.png", photos / "0.png")
    started.refresh()
    assert "0.png" not in started.labels
    (photos / "000.png").unlink()
    started.refresh()
    assert started.labels["0.png"] == "blue"


def test_an_open_project_notices_a_new_file(started, photos):
    os.utime(photos / "more", (0, 0))  # So that a coarse clock cannot hide the change.
    revision = started.revision
    toy.write(photos / "more/new.png", toy.png("red", 99))
    assert "more/new.png" in started.result().names
    assert started.revision > revision


@pytest.mark.parametrize("moved", ["both", "project", "photos"])
def test_the_project_and_its_photos_can_move(started, photos, tmp_path, toy_model, embedded, moved):
    labels, before, folder = started.labels, contents(photos), started.folder
    started.close()
    (tmp_path / "new").mkdir()
    folder = folder if moved == "photos" else folder.rename(tmp_path / "new/work.project")
    photos = photos if moved == "project" else photos.rename(tmp_path / "new/photos")
    if moved == "photos":
        with pytest.raises(TaskError, match="pass images="):
            Project(folder, model=toy_model)
        Project(folder, photos, toy_model).close()
    with Project(folder, model=toy_model) as project:
        assert (project.labels, project.images, len(project.result())) == (labels, photos, 18)
    assert (embedded, contents(photos)) == ([], before)


def test_another_pile_with_the_same_names_inherits_no_labels(started, tmp_path, photos):
    write_photos(tmp_path / "other", seed=1)
    with pytest.raises(TaskError, match="none of this project's images"):
        reopened(started, images=tmp_path / "other")
    with reopened(started) as project:
        assert (project.images, len(project.labels)) == (photos, 6)


def test_unreadable_files_are_named_and_never_asked_about(started, photos, caplog):
    toy.write(photos / "cut.png", toy.png("red")[:60])
    toy.write(photos / os.fsdecode(b"caf\xe9.png"), toy.png("red", 77))
    with reopened(started) as project:
        assert "1 image cannot be read: cut.png" in caplog.text
        assert list(project.status().unreadable) == list(project.result().errors) == ["cut.png"]
        assert "cut.png" not in project.suggest(99) + project.audit(99)
        assert project.source("caf\\xe9.png").content.exists()
        toy.write(photos / "cut.png", toy.png("red"))
        project.refresh()
        assert not project.result().errors


def test_labelling_begins_while_the_images_are_embedded(tmp_path, toy_model, monkeypatch):
    truth = write_photos(tmp_path / "photos", each=30)
    calls, held, go_on, stream = [], threading.Event(), threading.Event(), toy_model.pipeline.encoder.stream

    def pause_at_second_chunk(sources):
        calls.append(sources)
        if len(calls) == 2:
            held.set()
            go_on.wait(60)
        return stream(sources)

    monkeypatch.setattr(toy_model.pipeline.encoder, "stream", pause_at_second_chunk)
    with Project(tmp_path / "photos/inside.project", tmp_path / "photos", toy_model, background=True) as project:
        assert held.wait(60)
        status = project.status()
        assert (status.embedding, status.embedded, status.total) == (True, 32, 90)
        project.label({name: truth[name] for name in project.suggest(6)})
        assert all(guess.label == truth[guess.name] for guess in project.proposals(project.suggest(6)))
        go_on.set()
        assert (len(project.result()), project.status().embedded) == (84, 90)


def test_the_model_is_remembered_and_can_be_changed(tmp_path, photos, truth, toy_models, monkeypatch):
    monkeypatch.setenv("HANDFUL_MODELS", str(toy_models))
    Project(tmp_path / "p", photos, "other").close()
    with Project(tmp_path / "p") as project:
        assert project.model.name == "other"
        project.label(dict(list(truth.items())[:3]))
    with Project(tmp_path / "p", model=toy.write_bundle(tmp_path / "wide", size=32)) as project:
        assert all(row.label == truth[row.name] for row in project.result())


def test_a_refused_project_leaves_nothing_behind(tmp_path, photos, toy_model):
    before = sorted(tmp_path.rglob("*"))
    for arguments, message in [
        ((tmp_path / "p", None, toy_model), "no project at"),
        ((tmp_path / "p", tmp_path / "nowhere", toy_model), "does not exist"),
        ((tmp_path / "p", photos / "000.png", toy_model), "not a folder"),
        ((tmp_path / "p", photos, "no-such-model"), "no-such-model"),
        ((photos, photos, toy_model), "is not a project"),
        ((photos / "000.png", photos, toy_model), "is not a project"),
    ]:
        with pytest.raises(handful.HandfulError, match=message):
            Project(*arguments)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_closed_newer_or_damaged_project_says_so(started):
    started.close()
    with pytest.raises(TaskError, match="is closed"):
        started.suggest()
    (started.folder / "features.sqlite").write_bytes(b"noise" * 100)
    with pytest.raises(TaskError, match="delete it"):
        reopened(started)
    (started.folder / "features.sqlite").unlink()
    with reopened(started) as project:
        assert len(project.result()) == 18
    with closing(sqlite3.connect(started.folder / "project.sqlite")) as database:
        database.execute("PRAGMA user_version = 4")
    with pytest.raises(TaskError, match=r"format version 4.*upgrade"):
        reopened(started)
