"""One run: train as `handful-train fit` does, then test on every set."""

import json
import time
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.papers.packs import ALREADY_REDUCED, read_pack
from benchmarks.papers.plan import EXPERIMENTS, Job
from handful.core.files import replacing
from handful.core.terminal import say
from handful_training.data.episodes import Mix, episodes
from handful_training.data.pool import Pool
from handful_training.devices import pick_device
from handful_training.evaluation.conditioning import accuracy_under, measure_conditioning
from handful_training.fitting.distributed import World
from handful_training.fitting.trainer import Trainer
from handful_training.model.learner import Learner
from handful_training.parts.task import TaskTensors, stack
from handful_training.recipes.config import Config, load_config

BATCH = 100
DESCRIBED_TASKS = 200


class JobOptions(NamedTuple):
    """What the jobs of one command share."""

    packs: Path
    out: Path
    device: str
    changes: Sequence[str] = ()
    tasks: int | None = None
    scored_part: str = "test"


def run_job(job: Job, options: JobOptions) -> None:
    experiment, (name, own_changes) = EXPERIMENTS[job.experiment], job.config
    config = load_config(name, [*own_changes, *options.changes, ALREADY_REDUCED])
    pack = options.packs / f"{experiment.pack}.npz"
    train, validation, test = (read_pack(pack, part) for part in ("train", "validation", options.scored_part))
    world = World(pick_device(options.device))
    trainer = Trainer(config, config.new_learner(tuple(train[0].inputs.shape[1:])), train, validation, world)

    started, history, best = time.monotonic(), [], (-1.0, {})
    for epoch in range(config.train.epochs):
        first = epoch * config.train.updates_per_epoch
        updates = [trainer.update(number) for number in range(first, first + config.train.updates_per_epoch)]
        means = {name: fmean(update[name] for update in updates) for name in updates[0]}
        history.append({"train": means, "validation": trainer.validate(), "diagnosis": trainer.diagnose()})
        shown = {"training": means["accuracy"], **history[-1]["validation"], **history[-1]["diagnosis"]}
        say(f"{job.name} {time.monotonic() - started:.0f} s " + " ".join(f"{k} {v:.3f}" for k, v in shown.items()))
        if config.train.select == "last" or history[-1]["validation"]["accuracy"] >= best[0]:
            best = history[-1]["validation"]["accuracy"], deepcopy(trainer.learner.state_dict())
    trainer.learner.load_state_dict(best[1])

    record = {
        "config": config.model_dump(mode="json"),
        "hardware": torch.cuda.get_device_name() if world.device.type == "cuda" else "CPU",
        "history": history,
        "scored_part": options.scored_part,
        "sets": [pool.name for pool in test],
        "seen": [pool.name not in config.data.leave_out for pool in test],
    }
    arrays = _test(trainer.learner.eval(), config, test, options.tasks or experiment.tasks, world.device)
    with replacing(options.out / f"{job.name}.npz") as draft, draft.open("wb") as file:
        np.savez_compressed(file, record=json.dumps(record), **arrays)
    say(f"{job.name} done in {time.monotonic() - started:.0f} s")


@torch.no_grad()
def _test(
    learner: Learner, config: Config, pools: list[Pool], count: int, device: torch.device
) -> dict[str, np.ndarray]:
    """Accuracy [sets, tasks], on the tasks that `handful-train evaluate` draws."""
    shape = {"ways": config.tasks.ways, "targets": config.tasks.ways * config.tasks.tested_targets, "count": count}
    by_set = [
        [pool.task(each) for each in episodes(pool.classes, config.tasks.shots, Mix.EVEN, **shape)] for pool in pools
    ]

    accuracy = partial(accuracy_under, learner)

    def accuracies(donors: list[list[TaskTensors]]) -> np.ndarray:
        tasks, donors = ([task for of_set in each for task in of_set] for each in (by_set, donors))
        batches = [
            torch.func.vmap(accuracy)(*(stack(each[start : start + BATCH]).to(device) for each in (tasks, donors)))
            for start in range(0, len(tasks), BATCH)
        ]
        return 100 * torch.cat(batches).view(len(pools), count).cpu().numpy()

    arrays = {"accuracy": accuracies(by_set)}
    described = [(task, number) for number, tasks in enumerate(by_set) for task in tasks[:DESCRIBED_TASKS]]
    conditioning = measure_conditioning(
        learner, (task.to(device) for task, _ in described), [number for _, number in described]
    )
    if conditioning is None:
        return arrays
    seen = [number for number, pool in enumerate(pools) if pool.name not in config.data.leave_out]
    others = [[other for other in seen if other != number] for number in range(len(pools))]
    return arrays | {
        "from_other_set": accuracies([[by_set[each[i % len(each)]][i] for i in range(count)] for each in others]),
        "from_same_set": accuracies([tasks[1:] + tasks[:1] for tasks in by_set]),
        "encodings": conditioning.encodings.view(len(pools), -1, conditioning.encodings.shape[1]).numpy(),
        "gate_spread": np.array(conditioning.measures()["gate_spread"]),
    }
