import os
from pathlib import Path

import psutil
import pytest

import handful
from handful.batch import local
from tests.sdk.batch.tools import read_lines, write_lines


def test_tasks_are_spread_over_the_gpus(job, monkeypatch):
    expected = list(handful.run_batch(write_lines(job.file, job.tasks)))
    used = []

    class OnTheCpu(local.Pipeline):
        def __init__(self, *arguments, device, **options):
            super().__init__(*arguments, device="cpu", **options)
            self.wanted = device

        def run(self, *arguments, **options):
            used.append(self.wanted)
            return super().run(*arguments, **options)

    monkeypatch.setattr(local, "Pipeline", OnTheCpu)
    monkeypatch.setattr(local, "worker_devices", lambda wanted: ["cuda:0", "cuda:1", "cuda:2"])
    assert list(handful.run_batch(job.file)) == expected
    assert set(used) == {"cuda:0", "cuda:1", "cuda:2"}


@pytest.fixture
def as_on_windows(monkeypatch):
    """An open file cannot be deleted, renamed or replaced."""

    def refusing(change):
        def checked(*paths, **options):
            if {str(Path(path).resolve()) for path in paths} & {file.path for file in psutil.Process().open_files()}:
                raise PermissionError(13, "The file is being used by another process")
            return change(*paths, **options)

        return checked

    for name in ("replace", "rename", "unlink"):
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))


def test_reordering_touches_no_open_file_and_keeps_the_journals_link_and_mode(job, tmp_path, as_on_windows):
    job.out, real = tmp_path / "out.csv", tmp_path / "elsewhere.jsonl"
    real.touch(0o600)
    (tmp_path / "out.csv.jsonl").symlink_to(real)
    assert job.run().status == 0
    job.tasks.reverse()
    assert job.run().status == 0
    assert [record["id"] for record in read_lines(real)] == [task["id"] for task in job.tasks]
    assert real.stat().st_mode & 0o777 == 0o600
