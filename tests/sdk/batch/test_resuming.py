import json
import os
import random
import shutil
import signal
import sys
from pathlib import Path

import pytest

from handful.batch.journal import Journal, sole_writer
from handful.batch.summary import FAILED, Summary
from tests import toy
from tests.sdk.batch.tools import count_lines, read_lines, wait_for_lines, write_lines

FIXTURE = Path(__file__).parents[2] / "fixtures" / "batch-v1"
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


def test_finished_tasks_stay_even_after_a_move(job, scored, command, tmp_path, tmp_path_factory):
    assert job.run().status == 0
    first = job.out.read_bytes()
    scored.clear()
    moved = shutil.copytree(tmp_path, tmp_path_factory.mktemp("moved") / "job", copy_function=shutil.copy)
    outcome = command("batch", moved / job.file.name, moved / job.out.name)
    assert "5 tasks: 5 finished (5 by an earlier run), 0 failed" in outcome.out
    assert (scored, (moved / job.out.name).read_bytes()) == ([], first)


@pytest.mark.parametrize("change", ["support image", "target image", "label", "true label", "fewer targets"])
def test_a_changed_task_runs_again(change, job, scored, tmp_path):
    task = job.tasks[2]
    support, target = (toy.write(tmp_path / f"{n}.bmp", toy.encode(toy.pixels("red", n), "BMP")) for n in (50, 51))
    task["support"]["red"].append(support.name)
    task["target"].append(target.name)
    job.run()
    if change.endswith("image"):  # The same size and time: only the content tells.
        path = support if change == "support image" else target
        before = path.stat()
        path.write_bytes(toy.encode(toy.pixels("blue", 52), "BMP"))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    elif change == "label":
        task["support"]["crimson"] = task["support"].pop("red")
    elif change == "true label":
        task["truth"][target.name] = "red"
    else:
        task["target"].pop()

    scored.clear()
    assert job.run().status == 0
    assert scored == ["t2"]
    resumed = job.out.read_bytes()
    job.out.unlink()
    job.run()
    assert resumed == job.out.read_bytes()


def test_failures_are_counted_and_run_again(job, scored, tmp_path):
    job.tasks[1]["support"]["red"].append("late.png")
    job.tasks[3]["target"].append("late.png")
    outcome = job.run()
    assert outcome.status == 1
    assert "5 tasks: 4 finished, 1 failed; 24 targets labelled" in outcome.out
    assert "Failed tasks (1):\n  t1: support image late.png is missing" in outcome.out
    assert "Skipped targets (1):\n  t3: target late.png is missing" in outcome.out
    assert read_lines(job.out)[1]["error"]["code"] == "bad_image"

    toy.write(tmp_path / "late.png", toy.png("red", 99))
    scored.clear()
    assert job.run().status == 0
    assert sorted(scored) == ["t1", "t3"]
    assert [len(record["predictions"]) for record in read_lines(job.out)] == [6, 6, 6, 7, 6]


def test_tasks_that_left_keep_their_answers_and_lose_their_errors(job):
    job.tasks[1]["support"] = "nowhere"
    job.run()
    del job.tasks[:2]
    outcome = job.run()
    assert outcome.status == 0
    assert outcome.out.startswith("3 tasks: 3 finished")
    assert "keeps the answers to 1 task no longer in TASKS" in outcome.out
    assert [record["id"] for record in read_lines(job.out)] == ["t2", "t3", "t4", "t0"]


def test_answers_outlive_a_disk_that_is_not_mounted(job, tmp_path):
    job.run()
    before = job.out.read_bytes()
    shutil.rmtree(tmp_path / "images")
    assert "none of the 5 finished tasks can be read now" in job.run().err
    assert job.out.read_bytes() == before


def test_a_file_cut_anywhere_is_mended(job, scored):
    job.run()
    whole = job.out.read_bytes()
    line = whole.index(b"\n")
    for size in [0, 1, 9, 17, 30, line, line + 1, line + 2, *random.Random(0).sample(range(len(whole)), 5)]:
        for zeros in (b"", bytes(100)):
            job.out.write_bytes(whole[:size] + zeros)
            scored.clear()
            assert job.run().status == 0
            assert job.out.read_bytes() == whole
            assert len(scored) == 5 - whole[:size].count(b"\n")


def test_a_file_saved_by_an_editor_resumes(job, scored):
    job.run()
    records, lines = read_lines(job.out), job.out.read_bytes().splitlines()
    job.out.write_bytes(b"\xef\xbb\xbf" + b"\r\n".join([lines[0], lines[1][:50], b"", lines[0], *lines[2:], b""]))
    scored.clear()
    job.run()
    assert (scored, read_lines(job.out)) == (["t1"], records)


@pytest.mark.parametrize(
    "content", [b"notes", b'{"id": "t0", "score": 1}', b'{"id": "t0", "sco', b"[]\n", b"\x89PNG\r\n", b"\0\0\0 ftyp"]
)
def test_someone_elses_file_is_left_alone(content, job):
    job.out.write_bytes(content)
    outcome = job.run()
    assert (outcome.status, job.out.read_bytes()) == (1, content)
    assert f"{job.out} exists and is not the output of handful batch" in outcome.err


def test_refusals_name_their_cause_and_change_nothing(job, command, tmp_path):
    job.run()
    before = job.out.read_bytes()
    assert f"model_id {read_lines(job.out)[0]['model_id']}" in job.run("--model", "other").err
    assert "was written without --no-transductive" in job.run("--no-transductive").err
    assert "is not the output of handful batch" in command("batch", job.file, job.file).err
    assert "ends in .jsonl or .csv" in command("batch", job.file, tmp_path / "out.xlsx").err
    assert "cannot be written" in command("batch", job.file, job.file / "out.jsonl").err
    assert job.out.read_bytes() == before

    job.out.write_bytes(before + b"checked on Monday\n")
    assert "line 6 is not from handful batch" in job.run().err
    write_lines(job.out, [{"handful_batch": 2, "id": "t0"}])
    assert "format version 2" in job.run().err


@posix_only
def test_a_second_writer_is_refused_under_any_name(job, start, tmp_path):
    job.run()
    (tmp_path / "link.jsonl").symlink_to(job.out)
    with sole_writer(job.out):
        second = start(job.file, tmp_path / "link.jsonl")
        assert "another handful batch is writing" in second.communicate()[1]
    assert second.returncode == 1


def test_version_1_still_opens_and_resumes(tmp_path, command, scored, toy_model):
    summary = Summary(Journal(FIXTURE / "out.jsonl").records(), kept=0, retired=0)
    assert (summary.tasks, summary.labelled, summary.counts[FAILED]) == (2, 2, 1)
    assert [correct for correct, _ in summary.scores.elements()] == [1]

    folder = shutil.copytree(FIXTURE, tmp_path / "job")
    answer, error = read_lines(folder / "out.jsonl")
    write_lines(folder / "out.jsonl", [answer | {"model_id": toy_model.model_id}, error])
    assert command("batch", folder / "tasks.jsonl", folder / "out.jsonl").status == 0
    assert scored == [error["id"]]
    assert read_lines(folder / "out.jsonl")[0]["predictions"] == answer["predictions"]


@posix_only
def test_kill_9_at_random_moments(long_job, start, command):
    moments = random.Random(0)
    expected = set(long_job.expected.splitlines())
    for _ in range(5):
        finished = count_lines(long_job.out)
        process = start(long_job.file, long_job.out)
        wait_for_lines(process, long_job.out, finished + moments.randint(1, 30))
        process.kill()
        process.wait()
        lines = long_job.out.read_bytes().split(b"\n")[:-1]
        assert set(lines) <= expected
        assert finished < len(lines) == len({json.loads(line)["id"] for line in lines}) < len(expected)
    assert command("batch", long_job.file, long_job.out).status == 0
    assert long_job.out.read_bytes() == long_job.expected


@posix_only
def test_ctrl_c_and_a_full_disk_leave_a_file_that_resumes(long_job, start, command):
    import resource

    process = start(long_job.file, long_job.out, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_for_lines(process, long_job.out, 1)
    process.send_signal(signal.SIGINT)
    assert process.communicate()[1].strip() == "Stopped. Finished tasks are saved: the same command resumes."
    assert process.returncode == 130

    room = long_job.out.stat().st_size + 10_000
    process = start(
        long_job.file,
        long_job.out,
        "--no-cache",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert process.communicate()[1].endswith("(file too large): once it can, the same command resumes\n")
    assert (process.returncode, long_job.out.stat().st_size) == (1, room)

    assert command("batch", long_job.file, long_job.out).status == 0
    assert long_job.out.read_bytes() == long_job.expected
