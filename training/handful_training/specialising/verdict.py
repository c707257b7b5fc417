"""Whether specialising paid: the two models on images and classes that were held out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from handful.core.wording import counted
from handful.render.text import aligned
from handful_training.data.episodes import TARGETS, WAYS, Episode, Mix, episodes
from handful_training.data.pool import Pool
from handful_training.evaluation.report import Z_95, estimate
from handful_training.model.learner import Learner
from handful_training.specialising.archive import Archive, Split

NEW_CLASS_TASKS, MOST_EXAMPLES, MOST_TARGETS = 100, 1000, 500
LEAST_GAIN, CLEAR_GAIN = 1, 2
"""In points."""


class Contender(NamedTuple):
    learner: Learner
    features: Tensor

    @torch.no_grad()
    def marks(self, episode: Episode) -> np.ndarray:
        """100 for each target that it labels rightly, and 0 for the others."""
        task, learner = Pool("", self.features, []).task(episode), self.learner.eval()
        logits = learner.predict(learner.adapt(task.support, task.support_labels), task.target).after
        return 100.0 * (logits.argmax(1).numpy() == episode.target_labels)


class Comparison(BaseModel):
    """Accuracies in %."""

    subject: str
    method: str
    default: float
    specialised: float
    interval: float
    """Half the width of the gain's 95% interval."""

    @property
    def gain(self) -> float:
        return self.specialised - self.default

    @property
    def is_better(self) -> bool:
        return self.gain > self.interval and self.gain >= CLEAR_GAIN

    @property
    def is_worse(self) -> bool:
        return self.gain < -self.interval


class Verdict(BaseModel):
    comparisons: list[Comparison]

    @property
    def keeps_specialised(self) -> bool:
        """The bundle goes on to learn from more than was tested, so a likely gain is enough if no loss is clear."""
        is_likely = max(each.gain for each in self.comparisons) >= LEAST_GAIN
        is_safe = not any(each.is_worse for each in self.comparisons)
        return any(each.is_better for each in self.comparisons) or (is_likely and is_safe)

    def __str__(self) -> str:
        rows: list[list[object]] = [["accuracy, %", "default", "specialised", "gain (95%)", "held out"]]
        for each in self.comparisons:
            gain = f"{each.gain:+.1f} ± {each.interval:.1f}"
            rows.append([each.subject, f"{each.default:.1f}", f"{each.specialised:.1f}", gain, each.method])
        return "\n".join([*aligned(rows), "", *self._sentences()])

    def _sentences(self) -> Iterator[str]:
        if not self.keeps_specialised:
            yield "It did not pay. The bundle is a copy of default."
        else:
            if better := " and ".join(each.subject for each in self.comparisons if each.is_better):
                yield f"It paid, on {better}."
            else:
                yield "It did not pay clearly: the gain is small, or could be chance."
            yield from (
                f"It is worse on {each.subject}: use default there." for each in self.comparisons if each.is_worse
            )
            yield "The bundle is the specialised model. After this test, it learned from what was held out too."
        if len(self.comparisons) == 1:
            yield "The archive has too few classes to hold some out, so the gain on new classes is not known."


def compare(default: Contender, specialised: Contender, archive: Archive, split: Split) -> Verdict:
    comparisons = [_on_own_classes(default, specialised, archive, split)]
    if len(split.test_classes):
        comparisons.append(_on_new_classes(default, specialised, archive, split))
    return Verdict(comparisons=comparisons)


def _on_own_classes(default: Contender, specialised: Contender, archive: Archive, split: Split) -> Comparison:
    rng, targets = np.random.default_rng(0), archive.by_class(archive.distinct(split.test_images))
    targets = [targets[number] for number in rng.permutation(len(targets))[: MOST_TARGETS // 2]]
    others = archive.distinct(np.setdiff1d(np.arange(len(archive.labels)), split.test_images))
    support = [rng.permutation(archive.classmates(rows, others)) for rows in targets]
    support = [rows[: MOST_EXAMPLES // len(support)] for rows in support]
    task = Episode.of(support, [rows[: MOST_TARGETS // len(targets)] for rows in targets], rng)
    before, after = default.marks(task), specialised.marks(task)
    # One more disagreement than was seen, or a few images without any would seem to settle it.
    spread = np.sqrt(np.square(after - before - (after - before).mean()).sum() + 100**2)
    return Comparison(
        subject="the archive's own classes",
        method=f"{counted(len(before), 'image')}, labelled from {counted(len(task.support), 'example')}",
        default=before.mean(),
        specialised=after.mean(),
        interval=Z_95 * spread / len(before),
    )


def _on_new_classes(default: Contender, specialised: Contender, archive: Archive, split: Split) -> Comparison:
    classes = archive.by_class(archive.distinct(split.test_classes))
    ways = min(WAYS, len(classes))
    tasks = list(episodes(classes, 1, Mix.SKEWED, ways=ways, targets=TARGETS * ways // WAYS, count=NEW_CLASS_TASKS))
    before, after = (np.array([each.marks(task).mean() for task in tasks]) for each in (default, specialised))
    return Comparison(
        subject="new classes",
        method=f"{len(classes)} classes, labelled from one example each",
        default=before.mean(),
        specialised=after.mean(),
        interval=estimate(after - before)["interval"],
    )
