import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from handful import OutputError
from handful.project import Project
from tests import toy

LABEL_FOREVER = """
import itertools, sys
from handful.project import Project
project = Project(sys.argv[1], sys.argv[2], sys.argv[3])
for turn in itertools.count():
    step = project.label(dict.fromkeys(project.names, turn % 5), author=sys.argv[4])
    print(step.id, flush=True)
"""


def test_processes_that_are_killed_lose_no_acknowledged_step(tmp_path, photos, toy_bundle, toy_model):
    command = [sys.executable, "-c", LABEL_FOREVER, tmp_path / "p", photos, toy_bundle]
    writers = {name: subprocess.Popen([*command, name], stdout=subprocess.PIPE) for name in ("one", "two")}
    acknowledged = {}
    try:
        for name, writer in writers.items():
            lines = [writer.stdout.readline() for _ in range(10)]
            writer.kill()
            acknowledged |= {int(line): name for line in lines + writer.stdout.readlines()}
    finally:
        for writer in writers.values():
            writer.kill()
            writer.communicate()
    with Project(tmp_path / "p", model=toy_model) as project:
        assert acknowledged.items() <= {step.id: step.author for step in project.history()}.items()
        assert len(project.names) == len(project.labels) == 24
        assert len(set(project.labels.values())) == 1  # No step is there in part.


@contextmanager
def no_file_past(size):
    resource = pytest.importorskip("resource")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_full_disk_refuses_the_step_and_keeps_the_rest(project, photos, toy_model):
    with no_file_past((project.folder / "project.sqlite").stat().st_size), pytest.raises(OutputError, match="are kept"):
        for turn in range(1000):
            project.label(given := dict.fromkeys(project.names, f"class {turn % 7}"))
            acknowledged = given
    assert project.labels == acknowledged

    toy.write(photos / "new.png", toy.png("red", 99))
    with no_file_past(4096), Project(project.folder, model=toy_model) as again:
        assert again.labels == acknowledged
    project.refresh()
    project.label({"new.png": "red"})
    assert project.labels == acknowledged | {"new.png": "red"}
