import signal
import subprocess
import sys
import threading

import pytest

from handful.cli.app import app
from handful.core import terminal

# Copies half of the third photo, and then gets the signal.
STOPPED_SORT = """
import os, shutil, sys
from handful.cli import main

def copy(original, file, copies=[], whole=shutil.copyfileobj, number=int(sys.argv.pop())):
    copies.append(file)
    if len(copies) == 3:
        file.write(original.read(100))
        file.flush()
        os.kill(os.getpid(), number)
    whole(original, file)

shutil.copyfileobj = copy
main()
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_kill_leaves_no_partial_photo_and_the_command_can_be_repeated(toy_task, toy_bundle, tmp_path, number):
    out = tmp_path / "out"
    arguments = ["predict", toy_task.support, toy_task.target, "--model", toy_bundle, "--sort-into", out]
    ended = subprocess.run([sys.executable, "-c", STOPPED_SORT, *arguments, str(number)], capture_output=True)
    assert (ended.returncode, b"Traceback" in ended.stderr) == (-number, False)
    assert [path.name[0] for path in out.iterdir()] == ["."] * (number == signal.SIGKILL)
    assert all(path.read_bytes() == (toy_task.target / path.name).read_bytes() for path in out.rglob("*.png"))

    app(list(map(str, arguments)), standalone_mode=False)
    assert {path.name: path.parent.name for path in out.rglob("*") if path.is_file()} == toy_task.truth
    assert not list(out.rglob(".*"))


def test_a_log_gets_plain_progress_lines(monkeypatch):
    lines, written = [], threading.Semaphore(0)
    monkeypatch.setattr(terminal, "FIRST_LOG_SECONDS", 0.01)
    monkeypatch.setattr(terminal, "say", lambda line: (lines.append(line), written.release()))
    with terminal.progress_bar("Labelling") as progress:
        assert written.acquire(timeout=60) and lines[0].endswith("so far")
        progress(0, 5000)
        progress(1000, 5000)
        while "1,000" not in lines[-1]:
            assert written.acquire(timeout=60)
    assert lines[-1].startswith("Labelling: 1,000 of 5,000, 0:") and lines[-1].endswith(" left")
