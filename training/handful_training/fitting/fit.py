"""`handful-train fit`: start a run or take one up again, and train it."""

import io
import math
import time
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stderr
from pathlib import Path

from handful.core.errors import SettingsError
from handful.core.settings import Settings
from handful.core.terminal import say
from handful_training.data.inputs import read_pool
from handful_training.data.pool import move_to_device
from handful_training.data.sets import ImageSet
from handful_training.data.splits import split_corpus
from handful_training.fitting.distributed import join_world
from handful_training.fitting.loop import TrainingLoop
from handful_training.fitting.starting_weights import needs_calibration, open_starting_weights, starting_learner
from handful_training.fitting.trainer import Trainer
from handful_training.messages import listing
from handful_training.recipes.config import Config
from handful_training.runs.run import LAST_FILE, Run
from handful_training.runs.setup import claimed, create_run, revise_run


def fit(
    config: Config,
    data: Path,
    out: Path,
    *,
    validation: Path | None = None,
    init: str | None = None,
    device: str = "auto",
    minutes: float | None = None,
) -> bool:
    """Train into `out`, from its last checkpoint if it has one. Returns whether the run is finished."""
    deadline = math.inf if minutes is None else time.monotonic() + 60 * minutes
    settings, init = Settings.from_environment(), init or config.init
    with join_world(device) as world, ExitStack() as stack:
        if world.size > (tasks := min(config.train.tasks_per_update, config.train.validation_tasks)):
            raise SettingsError(f"{world.size} processes cannot share {tasks} tasks: raise train.tasks_per_update")
        if not world.leads:
            stack.enter_context(redirect_stderr(io.StringIO()))
        embed_on = "auto" if world.device.type == "cuda" else "cpu"
        with world.leader_first():
            corpus = split_corpus(data, validation, config.data, config.tasks)
            start = open_starting_weights(init, settings) if init else None
            if world.leads:
                stack.enter_context(claimed(out))
                if (out / LAST_FILE).exists():
                    revise_run(Run.open(out), config, corpus)
                else:
                    create_run(out, config, corpus, start, settings, embed_on)
            run = Run.open(out)
            last = run.last() if (out / LAST_FILE).exists() else None
            learner = run.learner(last.weights) if last else starting_learner(run, start)
            if not any(weight.requires_grad for weight in learner.parameters()):
                raise SettingsError(f"{config.method} has no weight for `fit` to learn: choose another backbone")
            say(f"{config.method} on {world.device.type}: trains on {_size(corpus.train)}")
            say(f"validates on {_size(corpus.validation)}" if corpus.validation else "without validation")
            embedder = run.embedder(settings, embed_on)
            pools = move_to_device(
                [read_pool(each, embedder, settings) for each in corpus.train + corpus.validation], world.device
            )

        training = pools[: len(corpus.train)]
        if not last and (not start or needs_calibration(run, start)):
            learner.backbone.calibrate(pool.inputs[rows] for pool in training for rows in pool.classes)
        trainer = Trainer(config, learner, training, pools[len(corpus.train) :], world)
        if last:
            say(f"resuming from update {last.updates} of {config.train.updates}")
            trainer.optimizer.load(last.optimizer)
        finished = TrainingLoop(run, trainer, last).train(deadline)
        if finished:
            say(f"{out} is trained: `handful-train export` makes a bundle of it")
    return finished


def _size(sets: Sequence[ImageSet]) -> str:
    classes, images = sum(len(each.classes) for each in sets), sum(len(each.images) for each in sets)
    return f"{classes:,} classes and {images:,} images of {listing([each.name for each in sets], 3)}"
