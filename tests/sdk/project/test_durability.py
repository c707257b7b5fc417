import os
import random
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from functools import partial

import pytest

from handful import HandfulError, OutputError, TaskError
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


def test_an_emptied_or_deleted_file_is_refused_and_the_backup_restores_it(started, photos, toy_model):
    labels, path = started.labels, started.folder / "project.sqlite"
    started.close()
    for harm in (partial(os.truncate, path, 0), partial(os.truncate, path, 5000), path.unlink):
        harm()
        with pytest.raises(TaskError, match=r"project\.sqlite is .*copy .*backup\.sqlite"):
            Project(started.folder, photos, toy_model)
        shutil.copy(started.folder / "backup.sqlite", path)
        with Project(started.folder, model=toy_model) as again:
            assert again.labels == labels


def test_a_changed_bit_is_refused_or_changes_nothing(started, toy_model):
    started.rename_class("red", "shoe")
    before, path = (started.labels, started.history(), started.images), started.folder / "project.sqlite"
    started.close()
    sound, chance, refused = path.read_bytes(), random.Random(0), 0
    used = [place for place, byte in enumerate(sound) if byte]
    for place in [sound.index(b"shoe"), *range(56, 72), *chance.sample(used, 120)]:
        path.write_bytes(sound[:place] + bytes([sound[place] ^ 1 << chance.randrange(7)]) + sound[place + 1 :])
        try:
            with Project(started.folder, model=toy_model) as again:
                assert (again.labels, again.history(), again.images) == before
        except HandfulError as error:
            assert "project.sqlite" in str(error)
            refused += 1
    assert refused > 60
