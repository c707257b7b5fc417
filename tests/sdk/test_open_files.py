"""Windows neither deletes nor replaces a file that is open. Here, other systems are held to that too."""

import errno
import os
from pathlib import Path

import numpy as np
import psutil
import pytest

import handful
from handful.batch.job import update_output
from handful.batch.scorer import Options
from tests import toy
from tests.sdk.batch.tools import draw_tasks, read_lines, write_lines

TARGETS = toy.targets()[0]


@pytest.fixture(autouse=True)
def as_on_windows(monkeypatch):
    def refusing(change):
        def checked(*paths, **options):
            in_use = {Path(file.path) for file in psutil.Process().open_files()}
            if in_use & {Path(path).resolve() for path in paths}:
                raise PermissionError(errno.EACCES, "Access is denied")
            return change(*paths, **options)

        return checked

    for name in ("replace", "rename", "unlink"):
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))
    monkeypatch.setattr("handful.features.file.REPLACES_OPEN_FILES", False)


def test_features_are_saved_over_the_file_that_they_are_read_from(toy_model, tmp_path):
    whole = toy_model.embed(TARGETS)
    whole[:4].save(path := tmp_path / "pile.features")
    earlier = handful.Features.load(path)
    (whole[4:] + earlier).save(path)
    np.testing.assert_array_equal(earlier, whole[:4])
    np.testing.assert_array_equal(handful.Features.load(path), whole[4:] + whole[:4])
    path.unlink()


def test_a_classifier_is_saved_over_the_file_that_it_came_from(toy_model, tmp_path):
    toy_model.adapt(toy.support()).save(path := tmp_path / "colours.handful")
    result = toy_model.adapt_and_predict(path, TARGETS)
    toy_model.adapt(path).add({"black": [toy.png("black")]}).save(path)
    assert toy_model.adapt(path).classes == [*result.classes, "black"]


def test_a_file_that_another_holds_open_is_named_and_left_whole(toy_model, tmp_path):
    toy_model.embed(TARGETS).save(path := tmp_path / "pile.features")
    with path.open("rb"), pytest.raises(handful.OutputError, match=r"pile\.features cannot be written"):
        toy_model.embed(TARGETS[0]).save(path)
    assert len(handful.Features.load(path)) == len(TARGETS)
    assert list(tmp_path.iterdir()) == [path]


def test_a_batch_reorders_its_journal_and_writes_its_table_again(toy_bundle, settings, tmp_path):
    tasks = draw_tasks(tmp_path, 3)
    options = Options(
        model=str(toy_bundle), server=None, ray=None, device="cpu", transductive=True, workers=1, cache=False
    )
    for order in (tasks, tasks[::-1]):
        update_output(write_lines(tmp_path / "tasks.jsonl", order), tmp_path / "out.csv", options, settings)
    assert [record["id"] for record in read_lines(tmp_path / "out.csv.jsonl")] == ["t2", "t1", "t0"]
