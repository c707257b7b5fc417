"""One slice of the queue. `state` holds all that the next one needs: the results, and the unfinished runs."""

import json
import subprocess
import sys
import time
import traceback
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import torch

from benchmarks.gpu import parts
from benchmarks.gpu.jobs import SMALL, TEST_TASKS, Command, Training, commands, trainings
from benchmarks.gpu.offline import ROOT
from handful.files import write_whole
from handful.terminal import say
from handful_training.evaluation.measure import Request, evaluate
from handful_training.fitting.fit import fit
from handful_training.recipes.config import load_config
from handful_training.runs.run import Run

PART_BYTES = 15 << 20
RESERVE_SECONDS = 30  # for the last update or validation, the checkpoint and the parts
OUTPUT_KEPT = 20_000

Result = dict[str, Any]


class Worker:
    def __init__(self, data: Path, work: Path, out: Path, deadline: float, rehearsal: bool) -> None:
        if not rehearsal and not torch.cuda.is_available():
            sys.exit("PyTorch sees no CUDA device: --rehearse tries the queue on the CPU")
        self.data, self.state, self.out, self.rehearsal = data, work / "state", out, rehearsal
        self.deadline, self.halfway = deadline - RESERVE_SECONDS, (time.monotonic() + deadline) / 2
        self.has_worked = False
        self.device = "cpu" if rehearsal else "cuda"
        self.hardware = f"{'CPU' if rehearsal else torch.cuda.get_device_name()}, torch {torch.__version__}"
        path = self.state / "results.json"
        self.results = json.loads(path.read_bytes()) if path.exists() else {"rehearsal": rehearsal, "jobs": {}}
        if self.results["rehearsal"] != rehearsal:
            sys.exit(f"{work} mixes a rehearsal with the real queue: give --work another folder")

    def work_through(self, only: str = "*", retry: bool = False) -> None:
        for job in [*commands(self.data, self.rehearsal), *trainings()]:
            earlier = self.results["jobs"].get(job.name, {})
            settled = earlier.get("status") == "done" or (earlier.get("status") == "failed" and not retry)
            if settled or not fnmatch(job.name, only) or not (self.data / job.data).is_dir():
                continue
            if self.has_worked and time.monotonic() > self.deadline:
                break
            if self._seconds_left() < earlier.get("needs_seconds", 0):
                say(f"{job.name} needs a slice of more than {earlier['needs_seconds'] / 60:.1f} minutes")
                continue
            say(f"== {job.name}")
            result = self._execute(job) if isinstance(job, Command) else self._train(job)
            self.results["jobs"][job.name] = result | {"hardware": self.hardware}
            self.has_worked = True
            self._hand_over()
            say(f"{job.name}: {result['status']}")
            if result["status"] == "training":
                break
        else:
            say("no other job has its data and fits this slice")

    def _execute(self, job: Command) -> Result:
        seconds = self._seconds_left()
        try:
            ended = subprocess.run(
                [sys.executable, *job.arguments], cwd=ROOT, capture_output=True, encoding="utf-8", timeout=seconds
            )
        except subprocess.TimeoutExpired:
            return {"status": "cut short", "needs_seconds": 1.2 * seconds}
        if ended.returncode:
            return {"status": "failed", "output": (ended.stdout + ended.stderr)[-OUTPUT_KEPT:]}
        return {"status": "done", "output": ended.stdout[-OUTPUT_KEPT:]}

    def _train(self, job: Training) -> Result:
        folder, data = self.state / job.name, self.data / job.data
        overrides = [
            *(SMALL if self.rehearsal else ()),
            *(["data.leave_out=['evaluation']"] if job.data == "omniglot" else ()),
        ]
        try:
            config = load_config(job.name, overrides)
            finished = fit(config, data, folder, device=self.device, minutes=self._seconds_left() / 60)
            run = Run.open(folder)
            last = run.last()
            result = {
                "status": "training",
                "updates": last.updates,
                "of": config.train.updates,
                "seconds": last.seconds,
            }
            # The test cannot be resumed, so it waits for a slice that is still young.
            was_finished = self.results["jobs"].get(job.name, {}).get("updates") == last.updates
            if not finished or (time.monotonic() > self.halfway and (self.has_worked or not was_finished)):
                return result
            sets = config.data.leave_out or list(run.record.data["test"])
            request = Request(tasks=4 if self.rehearsal else TEST_TASKS[job.data], sets=sets)
            report = evaluate([str(folder)], data, request, self.device)
        except Exception:  # such as running out of memory; the other jobs may still fit
            return {"status": "failed", "output": traceback.format_exc()[-OUTPUT_KEPT:]}
        accuracies = {each.set: each.accuracies[str(folder)].after.round(2).tolist() for each in report.conditions}
        parts.pack({job.name: folder}, self.out, job.name, PART_BYTES)
        folder.rename(self.state.with_name(job.name))
        return result | {"status": "done", "accuracies": accuracies}

    def _hand_over(self) -> None:
        for folder in (self.state, self.out):
            write_whole(folder / "results.json", json.dumps(self.results).encode())
        parts.pack({".": self.state}, self.out, "state", PART_BYTES)

    def _seconds_left(self) -> float:
        return max(0, self.deadline - time.monotonic())
