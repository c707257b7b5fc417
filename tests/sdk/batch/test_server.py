import socket
from types import SimpleNamespace

import pytest

import handful
from handful.batch import remote
from handful.client import Client
from tests.live_server import live_server
from tests.sdk.batch.tools import count_lines, read_lines, wait_for_lines


@pytest.fixture(scope="module")
def server(tmp_path_factory, toy_models):
    with live_server(tmp_path_factory.mktemp("server"), HANDFUL_MODELS=toy_models) as server:
        yield server


@pytest.fixture
def failing(monkeypatch):
    """Calls of the client raise these errors first, and then reach the server."""
    errors = []
    call = Client.adapt_and_predict

    def fail_first(*arguments, **options):
        if errors:
            raise errors.pop(0)
        return call(*arguments, **options)

    monkeypatch.setattr(Client, "adapt_and_predict", fail_first)
    return errors


def test_a_killed_and_restarted_server_gives_the_local_output(long_job, server, start):
    process = start(long_job.file, long_job.out, "--server", server.url)
    wait_for_lines(process, long_job.out, 10)
    server.kill()
    try:
        assert "does not answer: waiting" in process.stderr.readline()
        assert count_lines(long_job.out) < 300
    finally:
        server.start()
    assert process.wait(120) == 0
    assert long_job.out.read_bytes() == long_job.expected


def test_bad_tasks_and_options_give_the_local_records(job, server):
    job.tasks[1]["support"]["red"].append("tasks.jsonl")
    job.tasks[2]["target"] += ["missing.png", "tasks.jsonl"]
    job.tasks[3]["support"]["red"].append(job.tasks[3]["support"]["blue"][0])
    assert job.run("--server", server.url, "--model", "other", "--no-transductive").status == 1
    assert read_lines(job.out) == list(handful.run_batch(job.file, model="other", transductive=False))
    assert "holds answers of the model_id" in job.run("--server", server.url).err
    assert "no model called 'none'" in job.run("--server", server.url, "--model", "none").err


def test_a_busy_server_is_waited_for_and_a_failing_task_is_not(job, server, failing):
    failing += [handful.BusyError("full")] * 5 + [handful.ServerError("fell over")] * remote.ATTEMPTS
    failing += [handful.DeadlineError("too slow"), handful.ServerError("once")]
    assert "3 finished, 2 failed" in job.run("--server", server.url, "--workers", 1).out
    assert [record["error"]["code"] for record in read_lines(job.out)[:2]] == ["server_error", "deadline"]


@pytest.mark.parametrize("error", [handful.AccessError("another key"), handful.BusyError("full")])
def test_what_would_fail_every_task_stops_the_batch(error, job, server, failing, monkeypatch):
    monkeypatch.setattr(remote, "PATIENCE_SECONDS", 0)
    failing.append(error)
    outcome = job.run("--server", server.url, "--workers", 1)
    assert (outcome.status, count_lines(job.out)) == (1, 0)
    assert str(error) in outcome.err


def test_a_server_that_comes_back_with_another_model_stops_the_batch(job, server, monkeypatch):
    before = [SimpleNamespace(name="default", model_id="0123")]
    monkeypatch.setattr(Client, "models", lambda client: before)
    assert "the batch began with the model 0123" in job.run("--server", server.url).err
    assert count_lines(job.out) == 0


def test_a_wrong_address_is_reported_before_any_work(job):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        outcome = job.run("--server", f"http://127.0.0.1:{deaf.getsockname()[1]}")
    assert "cannot reach a server" in outcome.err
    assert not job.out.exists()


def test_features_files_and_a_classifier_without_images_score_as_their_images_do(server, toy_model, toy_task):
    folder = toy_task.support.parent
    toy_model.adapt(toy_task.support).save(folder / "bare.handful", images=False)
    toy_model.embed(toy_task.target).save(folder / "pile.features")
    task = {"id": "a", "support": folder / "bare.handful", "target": folder / "pile.features"}
    (expected,) = handful.run_batch([task | {"support": toy_task.support, "target": toy_task.target}])
    for options in ({}, {"server": server.url}):
        (record,) = handful.run_batch([task], **options)
        assert record["predictions"] == expected["predictions"]
