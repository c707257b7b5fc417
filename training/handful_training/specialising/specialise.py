"""The stages of `handful-train specialise`."""

import time
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from handful.bundle import DEFAULT_MODEL, open_bundle
from handful.bundle.manifest import MANIFEST_FILE
from handful.core.settings import Settings
from handful.core.terminal import say
from handful.core.wording import counted
from handful.pipeline.pipeline import Pipeline
from handful_training.data.episodes import Rows
from handful_training.data.pool import Pool
from handful_training.data.splits import Corpus
from handful_training.devices import pick_device
from handful_training.export.bundle import export_copy, export_learner, refuse_taken
from handful_training.fitting.starting_weights import open_starting_weights
from handful_training.recipes.config import Config, stored_config
from handful_training.runs.stored_learner import stored_learner
from handful_training.specialising import head
from handful_training.specialising.archive import Archive, read_archive, split_archive
from handful_training.specialising.augmentation import harmless_changes
from handful_training.specialising.course import Course, working_in
from handful_training.specialising.joining import graph_with, network_hash
from handful_training.specialising.network import RESNET_18, SmallNetwork
from handful_training.specialising.supervised import BATCH, CosineLoss, train_network
from handful_training.specialising.verdict import Contender, Verdict, compare
from handful_training.trunks.specialised import SpecialisedConfig

IMAGES_A_MINUTE, LEAST_SAMPLE, MOST_IMAGES = 500, 1500, 30_000
FIRST, SECOND, LAST = "training the network", "training it further", "training it on all"
TUNING, RETUNING = "meta-training", "meta-training further"
SHARES = {FIRST: 0.12, TUNING: 0.14, SECOND: 0.35, RETUNING: 0.17}
"""Of the time that is left when each begins. The last stage takes the rest."""
MOST_EPOCHS, MOST_META_UPDATES, EXPORT_SECONDS = 60, 250, 20


def specialise(
    archive: Path,
    out: Path,
    *,
    minutes: float = 10,
    device: str = "auto",
    force: bool = False,
    started: float | None = None,
) -> Verdict:
    """Write the bundle `out`, or go on where an earlier call stopped. The time counts from `started`, or from now."""
    started, settings, place = started or time.monotonic(), Settings.from_environment(), pick_device(device)
    refuse_taken(out, force)
    if torch.get_num_threads() > settings.threads:  # torch does not know a container's share of the cores.
        torch.set_num_threads(settings.threads)
    torch.manual_seed(0)
    with working_in(out):
        embed_on = "auto" if place.type == "cuda" else "cpu"
        default = Pipeline(open_bundle(DEFAULT_MODEL, settings), settings, device=embed_on, disk_cache=True)
        read = read_archive(archive, default, int(np.clip(IMAGES_A_MINUTE * minutes, LEAST_SAMPLE, MOST_IMAGES)))
        say(f"specialising on {counted(len(read.labels), 'image')} of {counted(len(read.images.classes), 'class')}")
        apprentice = Apprentice(default, read, place)
        course = Course(out, apprentice, read.digest, minutes, started)
        verdict = course.findings.verdict or apprentice.tried(course)
        if verdict.keeps_specialised:
            apprentice.finish(course)
            apprentice.export(course, out, force)
        else:
            export_copy(default.bundle, out, scores=_scores(verdict), force=force)
    return verdict


class Apprentice(nn.Module):
    """All that learns: the small network with its loss, and the head."""

    def __init__(self, default: Pipeline, archive: Archive, device: torch.device) -> None:
        super().__init__()
        self.default, self.archive, self.split = default.bundle, archive, split_archive(archive)
        self.start = open_starting_weights(DEFAULT_MODEL, default.settings)
        self.network, self.loss = SmallNetwork.pretrained(device), CosineLoss(len(archive.images.classes)).to(device)
        self.learner = head.widened(self._config(), self.start.weights)
        self.describing_seconds = 0.0

    def tried(self, course: Course) -> Verdict:
        """Learn from all but the test images and classes, and compare with the default model on those."""
        archive, split, findings = self.archive, self.split, course.findings
        if findings.changes is None:
            findings.changes = harmless_changes(self.network, archive, split.second)
            say(f"augmenting by {', '.join(['small moves', *findings.changes])}")
        self._train(course, FIRST, split.first, SHARES[FIRST] * course.seconds_left)
        self._meta_train(course, TUNING, split.first, split.tuning)
        self._train(course, SECOND, split.second, SHARES[SECOND] * course.seconds_left)
        say(f"comparing with {DEFAULT_MODEL}")
        default = Contender(stored_learner(self.default, archive.features.shape[1:]), archive.features)
        features = self._whitened(split.second)
        findings.verdict = compare(default, Contender(head.discounted(self.learner), features), archive, split)
        course.save()
        return findings.verdict

    def finish(self, course: Course) -> None:
        every = np.arange(len(self.archive.labels))
        self._meta_train(course, RETUNING, self.split.second, self.split.tested)
        self._train(course, LAST, every, course.seconds_left - self.describing_seconds - EXPORT_SECONDS)
        self._whitened(every)

    def export(self, course: Course, out: Path, force: bool) -> None:
        start, verdict = self.start, course.findings.verdict
        updates = sum(course.findings.stages[stage].updates for stage in (TUNING, RETUNING))
        config = self._config(updates)
        assert start.trunk and config.trunk and verdict
        export_learner(
            head.discounted(self.learner).eval(),
            config,
            start.trunk.model_copy(update={"outputs": config.trunk.outputs}),
            graph_with(self.network, self.default),
            out,
            data=Corpus([self.archive.images]).record() | {"init": start.record()},
            scores={"updates": updates, "validation": [], **_scores(verdict)},
            force=force,
        )

    def _train(self, course: Course, stage: str, rows: Rows, seconds: float) -> None:
        steps = course.steps(stage, seconds, 1 + MOST_EPOCHS * len(rows) // BATCH)
        train_network(self.network, self.loss, self.archive, rows, course.findings.changes or (), steps)

    def _meta_train(self, course: Course, stage: str, seen: Rows, unseen: Rows) -> None:
        if not course.is_done(stage):
            pool = Pool("archive", self._whitened(seen), self.archive.by_class(unseen))
            classmates = [self.archive.classmates(rows, seen) for rows in pool.classes]
            steps = course.steps(stage, SHARES[stage] * course.seconds_left, MOST_META_UPDATES)
            head.meta_train(self.learner, self._config(), pool, classmates, steps)

    def _whitened(self, rows: Rows) -> Tensor:
        """Fit the head's whitening to these rows, and return the features of all."""
        begun = time.monotonic()
        features = torch.cat([self.archive.features, self.network.describe(self.archive.pixels)], 1)
        head.whiten(self.learner, features, self.archive.by_class(rows), self.start.weights)
        self.describing_seconds = time.monotonic() - begun
        return features

    def _config(self, updates: int = MOST_META_UPDATES) -> Config:
        default = stored_config(self.default.manifest.config, self.default.folder / MANIFEST_FILE)
        train = {"epochs": 1, "updates_per_epoch": updates, "tasks_per_update": head.TASKS_PER_UPDATE, "seed": 0}
        return default.model_copy(
            update={
                "method": f"{default.method}, joined by a ResNet-18 of three stages",
                "description": "The default model, specialised to one domain.",
                "notes": f"Its own network started from {RESNET_18.repository} ({RESNET_18.licence}).",
                "init": DEFAULT_MODEL,
                "trunk": SpecialisedConfig(network=network_hash(self.network), precision="int8"),
                "data": default.data.model_copy(update={"repeats": {}}),
                "tasks": head.TASKS,
                "train": default.train.model_copy(update=train | {"learning_rate": head.NETWORK_RATE, "muon": False}),
            }
        )


def _scores(verdict: Verdict) -> dict[str, object]:
    return {"against_default": verdict.model_dump()["comparisons"], "report": str(verdict)}
