"""One slice of the queue. `state` holds all that the next one needs: the results, and the runs."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import psutil

from benchmarks.gpu import parts
from benchmarks.gpu.jobs import Command, Training
from benchmarks.gpu.offline import ROOT
from benchmarks.gpu.sitting import Sitting
from handful.core.files import write_whole
from handful.core.terminal import say

PART_BYTES = 15 << 20
RESERVE_SECONDS = 40  # for the last update or validation, the checkpoint and the test
OUTPUT_KEPT = 20_000

Job = Command | Training
Result = dict[str, Any]


@dataclass
class Worker:
    data: Path
    state: Path
    out: Path
    deadline: float
    """By `time.time`. Whatever still runs then is killed."""
    rehearsal: bool
    at_once: int = 1

    def __post_init__(self) -> None:
        path = self.state / "results.json"
        self.results = json.loads(path.read_bytes()) if path.exists() else {"rehearsal": self.rehearsal, "jobs": {}}
        if self.results["rehearsal"] != self.rehearsal:
            sys.exit(f"{self.state} mixes a rehearsal with the real queue: give --work another folder")
        self.hardware = "CPU" if self.rehearsal else _gpu_name()
        self._recording = threading.Lock()

    def work_through(self, jobs: Sequence[Job], retry: bool = False) -> None:
        """Start the jobs in their order, `at_once` at a time but for the timings, each in a process of its own."""
        settled = {"done"} if retry else {"done", "failed"}
        waiting = [job for job in jobs if self._earlier(job).get("status") not in settled]
        ready = [job for job in waiting if (self.data / job.data).is_dir()]
        if absent := sorted({job.data for job in waiting if job not in ready}):
            say(f"{len(waiting) - len(ready)} jobs wait for their data: {', '.join(absent)}")
        for alone, group in groupby(ready, lambda job: job.alone):
            with ThreadPoolExecutor(1 if alone else self.at_once) as pool:
                list(pool.map(self._attempt, group))
        if self.state.exists():
            parts.pack({".": self.state}, self.out, "state", PART_BYTES)

    def _attempt(self, job: Job) -> None:
        seconds, needs = self.deadline - time.time(), self._earlier(job).get("needs_seconds", RESERVE_SECONDS)
        if seconds < needs:
            return
        say(f"{job.name}: starts, with {seconds:.0f} s left")
        result = self._execute(job, seconds) | {"hardware": self.hardware}
        if isinstance(job, Training):
            result |= {"reference": job.reference}
        with self._recording:
            self.results["jobs"][job.name] = result
            for folder in (self.state, self.out):
                write_whole(folder / "results.json", json.dumps(self.results).encode())
        say(f"{job.name}: {result['status']}, with {self.deadline - time.time():.0f} s left")

    def _execute(self, job: Job, seconds: float) -> Result:
        if isinstance(job, Command):
            arguments, environment = job.arguments, {}
        else:
            folders = str(self.data / job.data), str(self.state / job.name)
            arguments = Sitting(job, *folders, self.deadline - RESERVE_SECONDS, self.rehearsal).arguments()
            threads = str(max(1, (os.cpu_count() or 1) // self.at_once))
            environment = {"OMP_NUM_THREADS": threads, "HANDFUL_THREADS": threads}
        pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        with psutil.Popen([sys.executable, *arguments], cwd=ROOT, env=os.environ | environment, **pipes) as process:
            try:
                printed, logged = process.communicate(timeout=seconds)
            except subprocess.TimeoutExpired:
                for each in [*process.children(recursive=True), process]:  # A timing has a server of its own.
                    with suppress(psutil.NoSuchProcess):
                        each.kill()
                # What cannot resume would only be cut short again in a slice as short.
                return {"status": "cut short"} | ({} if job.resumes else {"needs_seconds": 1.2 * seconds})
        if process.returncode:
            return {"status": "failed", "output": (printed + logged)[-OUTPUT_KEPT:]}
        return (
            json.loads(printed) if isinstance(job, Training) else {"status": "done", "output": printed[-OUTPUT_KEPT:]}
        )

    def _earlier(self, job: Job) -> Result:
        return self.results["jobs"].get(job.name, {})


def _gpu_name() -> str:
    try:
        names = subprocess.check_output(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"], text=True)
    except (OSError, subprocess.CalledProcessError):
        sys.exit("nvidia-smi finds no GPU: --rehearse tries the queue on the CPU")
    return names.splitlines()[0]
