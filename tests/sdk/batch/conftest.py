import logging
import sys
from types import SimpleNamespace

import pytest

import handful
from handful.batch.local import Worker
from handful.batch.records import to_line
from handful.cli.app import app
from handful.core.terminal import run
from tests.sdk.batch import tools


@pytest.fixture(autouse=True)
def toy_as_default(toy_models, monkeypatch):
    monkeypatch.setenv("HANDFUL_MODELS", str(toy_models))
    monkeypatch.setenv("HANDFUL_THREADS", "2")


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `handful ...` in this process."""
    monkeypatch.setattr(logging.getLogger("handful"), "handlers", [])

    def call(*arguments):
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as ending:
            patch.setattr("sys.argv", ["handful", *map(str, arguments)])
            patch.setattr("sys.stdout", sys.stdout)  # An error replaces it.
            run(app)
        out, err = capsys.readouterr()
        return SimpleNamespace(status=ending.value.code, out=out, err=err)

    return call


@pytest.fixture
def job(tmp_path, command):
    """Five tasks. `run` saves them as they now are, and scores them."""
    job = SimpleNamespace(
        tasks=tools.draw_tasks(tmp_path, 5), file=tmp_path / "tasks.jsonl", out=tmp_path / "out.jsonl"
    )
    job.run = lambda *options: command("batch", tools.write_lines(job.file, job.tasks), job.out, *options)
    return job


@pytest.fixture
def scored(monkeypatch):
    """The ids of the tasks that this process has scored."""
    ids = []
    score = Worker.score
    monkeypatch.setattr(Worker, "score", lambda worker, task: ids.append(task.id) or score(worker, task))
    return ids


@pytest.fixture
def start():
    """Starts `handful batch` as a process, which ends with the test."""
    processes = []

    def start(*arguments, **options):
        processes.append(tools.start_batch(*arguments, **options))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture(scope="session")
def long_tasks(tmp_path_factory, toy_bundle):
    folder = tmp_path_factory.mktemp("long")
    file = tools.write_lines(folder / "tasks.jsonl", tools.draw_tasks(folder, 300))
    return file, b"".join(map(to_line, handful.run_batch(file, model=toy_bundle)))


@pytest.fixture
def long_job(long_tasks, tmp_path):
    """Enough tasks to be interrupted, and the output of a local run that was not."""
    file, expected = long_tasks
    return SimpleNamespace(file=file, out=tmp_path / "out.jsonl", expected=expected)
