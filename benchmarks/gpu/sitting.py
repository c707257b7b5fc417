"""One sitting of one training job, in a process of its own: train until time is up, and test if that is done."""

import json
import sys
import time
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from benchmarks.gpu.jobs import Training

SMALL = [
    "data.size=16",
    "data.max_images=20",
    "train.epochs=2",
    "train.updates_per_epoch=1",
    "train.validation_tasks=2",
]


@dataclass(frozen=True)
class Sitting:
    job: Training
    data: str
    folder: str
    stop_at: float
    """When training stops, by `time.time`."""
    rehearsal: bool

    def arguments(self) -> list[str]:
        return ["-m", "benchmarks.gpu.sitting", json.dumps(asdict(self))]

    def sit(self) -> dict[str, Any]:
        from handful_training.evaluation.measure import evaluate
        from handful_training.evaluation.request import EvaluationRequest
        from handful_training.fitting.fit import fit
        from handful_training.recipes.config import load_config
        from handful_training.runs.run import Run

        job, data, folder = self.job, Path(self.data), Path(self.folder)
        device = "cpu" if self.rehearsal else "cuda"
        config = load_config(job.config, [*job.overrides, *(SMALL if self.rehearsal else ())])
        finished = fit(config, data, folder, device=device, minutes=max(0, self.stop_at - time.time()) / 60)
        run = Run.open(folder)
        last = run.last()
        result = {"status": "training", "updates": last.updates, "of": config.train.updates, "seconds": last.seconds}
        if not finished:
            return result
        sets = list(dict.fromkeys([*run.record.data["test"], *config.data.leave_out]))
        request = EvaluationRequest(tasks=4 if self.rehearsal else job.tasks, sets=sets, baselines=())
        report = evaluate([self.folder], data.with_name(job.test_data or job.data), request, device)
        by_set = defaultdict(list)  # A model of any shape is tested under several conditions.
        for each in report.conditions:
            by_set[each.set].append(each.accuracies[self.folder].after)
        accuracies = {name: (sum(each) / len(each)).round(2).tolist() for name, each in by_set.items()}
        return result | {"status": "done", "accuracies": accuracies}


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    print(json.dumps(Sitting(**given | {"job": Training(**given["job"])}).sit()))
