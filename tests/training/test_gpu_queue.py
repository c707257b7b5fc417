import json
import shutil
import time
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.gpu import jobs, parts, worker
from benchmarks.gpu.jobs import FIRST, Command, Training
from benchmarks.gpu.table import tables
from tests.training import tiny

LONG = 3600


@pytest.fixture
def one_slice(tmp_path):
    """Works as on a bare host, which has only the parts that the last slice gave."""

    def run(queue, seconds=LONG, at_once=2, **options):
        data, state, out = (tmp_path / name for name in ("data", "state", "out"))
        shutil.rmtree(state, ignore_errors=True)
        if parts.exist(out, "state"):
            parts.unpack(out, "state", state)
        worker.Worker(data, state, out, time.time() + seconds, True, at_once).work_through(queue, **options)
        return json.loads((out / "results.json").read_bytes())

    (tmp_path / "data").mkdir()
    return run


def test_a_run_crosses_slices_and_bare_hosts_into_the_table(one_slice, tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "PART_BYTES", 8000)
    tiny.write_set(tmp_path / "data/plain-multi/birds", classes=15, images=16)
    run = Training("maml-plain-multi-5w1s", "plain-multi", 4, overrides=["backbone.filters=2", "inner.steps=1"])
    queue = [run, replace(run, name="without-data", data="cub")]
    with monkeypatch.context() as patch:
        patch.setattr(worker, "RESERVE_SECONDS", LONG - 1)  # leaves time for the one update that is always taken
        assert "`maml-plain-multi-5w1s`: training, at 1 of 2 updates" in tables(one_slice(queue))
    table = tables(one_slice(queue))
    assert "| `maml-plain-multi-5w1s` | birds | 2 |" in table and "rehearsal" in table and "without-data" not in table
    assert all(part.stat().st_size <= 8000 for part in (tmp_path / "out").iterdir())


def test_the_parity_check_is_rehearsed(one_slice, tmp_path, toy_models, monkeypatch):
    monkeypatch.setenv("HANDFUL_MODELS", str(toy_models))
    tiny.write_set(tmp_path / "data/photos/birds", classes=5, images=7)
    parity = [
        job for job in jobs.commands(tmp_path / "data", tmp_path / "state", rehearsal=True) if job.name == "parity"
    ]
    assert one_slice(parity)["jobs"]["parity"]["output"].count("| 100.0 | +0.0 ± 0.0 | 0e+00 |") == 2


def test_jobs_share_the_host_but_a_timing_has_it_alone(one_slice, tmp_path):
    def meet(own, other):
        wait = f"while not Path({str(tmp_path / other)!r}).exists(): time.sleep(0.01)"
        code = f"import time; from pathlib import Path; Path({str(tmp_path / own)!r}).touch()\n{wait}"
        return Command(own, ["-c", code])

    settled = f"import json; print(*sorted(json.load(open({str(tmp_path / 'out/results.json')!r}))['jobs']))"
    queue = [meet("a", "b"), meet("b", "a"), Command("timing", ["-c", settled], alone=True), meet("c", "a")]
    assert one_slice(queue, seconds=120)["jobs"]["timing"]["output"] == "a b\n"


def test_a_command_that_fails_or_overruns_does_not_hold_up_the_rest(one_slice, monkeypatch):
    monkeypatch.setattr(worker, "RESERVE_SECONDS", 0)
    programs = {"broken": "exit('no luck')", "fine": "print(42)", "slow": "import time; time.sleep(600)"}
    broken, fine, slow = (Command(name, ["-c", code]) for name, code in programs.items())
    assert one_slice([slow], seconds=2)["jobs"]["slow"]["status"] == "cut short"
    done = one_slice([broken, fine])["jobs"]
    assert (done["broken"]["status"], done["broken"]["output"], done["fine"]["output"]) == (
        "failed",
        "no luck\n",
        "42\n",
    )
    mended = replace(broken, arguments=["-c", "pass"])
    assert one_slice([mended])["jobs"]["broken"]["status"] == "failed"
    assert one_slice([mended], retry=True)["jobs"]["broken"]["status"] == "done"


def test_the_table_pairs_runs_by_task():
    fixed, hard = {"updates": 9, "seconds": 60, "hardware": "H"}, np.array([10, 50, 90])
    done = {
        "maml": fixed | {"reference": None, "accuracies": {"birds": hard.tolist()}},
        "caml": fixed | {"reference": "maml", "accuracies": {"birds": (hard + 2).tolist()}},
    }
    assert "| +2.00 ± 0.00 against `maml` |" in tables({"rehearsal": False, "jobs": done})


def test_missing_parts_are_noticed(tmp_path):
    parts.pack({"set": tiny.write_set(tmp_path / "set", classes=2)}, tmp_path / "parts", "inputs", 4000)
    max((tmp_path / "parts").iterdir()).unlink()
    with pytest.raises(SystemExit, match="incomplete"):
        parts.unpack(tmp_path / "parts", "inputs", tmp_path / "unpacked")
    assert not (tmp_path / "unpacked").exists()


def test_each_method_is_compared_with_its_papers_baseline():
    references = {job.name: job.reference for job in jobs.papers()}
    assert list(references)[: len(FIRST)] == FIRST
    assert references["sca-cub-5w1s-high-end-task"] == "mamlpp-cub-5w1s-high-end"
    assert references["caml-domainnet-5w5s"] == "arml-domainnet-5w5s"
    assert references["leo-sca-cub-5w5s"] == "leo-cub-5w5s"
    assert references["bmaml-plain-multi-5w1s"] == "maml-plain-multi-5w1s"
    assert references["maml-plain-multi-5w1s"] is None
