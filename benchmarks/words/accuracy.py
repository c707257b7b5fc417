"""Accuracy and confidence, from names alone and beside one example of each class."""

from collections.abc import Callable, Sequence

import numpy as np

import handful
from benchmarks.words import peers
from benchmarks.words.sets import NamedSet
from benchmarks.words.tables import print_table, with_interval
from benchmarks.words.tasks import KINDS, Task, tasks
from handful.features.rows import unit

MEANINGLESS = [f"{word} {mark}" for word in ("kind", "lot") for mark in "QWERTYUIOP"]
"""None of these is in the training recipe."""
TABLES = {
    "Names alone": ["SigLIP 2", "SigLIP 2, prompts", "StatA, prompts", "handful", "handful, prompts"],
    "One example": ["Example alone", "Tip-Adapter", "With names", "With meaningless names", "With shuffled names"],
    "Confidence": ["handful", "Its confidence", "Meaningless names", "Their confidence"],
}
GAINS = [
    ("handful", "SigLIP 2"),
    ("handful", "SigLIP 2, prompts"),
    ("handful, prompts", "SigLIP 2, prompts"),
    ("handful, prompts", "StatA, prompts"),
    ("With names", "Example alone"),
    ("With names", "Tip-Adapter"),
    ("With meaningless names", "Example alone"),
    ("With shuffled names", "Example alone"),
]


class Inputs:
    """A task as the peers read it."""

    def __init__(self, model: handful.Model, named: NamedSet, task: Task) -> None:
        encoder = model.pipeline.text_encoder()
        self.images, self.examples = (
            unit(named.features[rows].outputs[encoder.tower.output.name]) for rows in (task.targets, task.examples)
        )
        self.names, self.prompts = (
            np.stack([encoder.vector(text) for text in named.texts(task.classes, prompt)])
            for prompt in ("{}", named.prompt)
        )


def score(model: handful.Model, named: NamedSet, task: Task, rng: np.random.Generator) -> dict[str, float]:
    """In percent."""
    given, ways = Inputs(model, named, task), len(task.classes)
    names, examples = named.texts(task.classes), list(named.features[task.examples])
    meaningless = [handful.Text(words) for words in rng.permutation(MEANINGLESS)[:ways].tolist()]
    shuffled = [names[number] for number in rng.permutation(ways)]

    def ours(*parts: Sequence[object]) -> np.ndarray:
        support = dict(enumerate(map(list, zip(*parts, strict=True))))
        targets = named.features[task.targets]
        return model.adapt_and_predict(support, targets, transductive=task.transductive).probabilities

    with_prompts = peers.zero_shot(given.images, given.prompts)
    answers = {
        "SigLIP 2": peers.zero_shot(given.images, given.names),
        "SigLIP 2, prompts": with_prompts,
        "StatA, prompts": peers.stat_a(given.images, given.prompts) if task.transductive else with_prompts,
        "handful": ours(names),
        "handful, prompts": ours(named.texts(task.classes, named.prompt)),
        "Meaningless names": ours(meaningless),
        "Example alone": ours(examples),
        "Tip-Adapter": peers.tip_adapter(given.images, given.prompts, given.examples),
        "With names": ours(names, examples),
        "With meaningless names": ours(meaningless, examples),
        "With shuffled names": ours(shuffled, examples),
    }
    return {method: 100 * np.mean(answer.argmax(1) == task.truth) for method, answer in answers.items()} | {
        "Its confidence": 100 * answers["handful"].max(1).mean(),
        "Their confidence": 100 * answers["Meaningless names"].max(1).mean(),
    }


def report(model: handful.Model, sets: list[NamedSet], count: int) -> None:
    rng, cells = np.random.default_rng(0), {}
    for named in sets:
        for kind in KINDS:
            rows = [score(model, named, task, rng) for task in tasks(named.truth, kind, count)]
            cells[named.name, kind] = {method: np.array([row[method] for row in rows]) for method in rows[0]}
    ordinary = [named.name for named in sets if named.is_ordinary]
    groups = {named.name + " (specialist)" * (not named.is_ordinary): ([named.name], KINDS) for named in sets}
    groups |= {kind: (ordinary, [kind]) for kind in KINDS} | {"Mean of the ordinary sets": (ordinary, KINDS)}
    for title, methods in TABLES.items():
        means = {
            name: [np.mean([cells[s, k][method].mean() for s in chosen for k in kinds]) for method in methods]
            for name, (chosen, kinds) in groups.items()
        }
        print_table(title, methods, means)
    for ours, theirs in GAINS:
        gains = {key: cell[ours] - cell[theirs] for key, cell in cells.items() if key[0] in ordinary}
        worst = min(gains, key=lambda key, gains=gains: gains[key].mean())
        least = f"{gains[worst].mean():+.1f} on {worst[0]}, {worst[1]}"
        print(f"- {ours} over {theirs}: {with_interval(list(gains.values()))}, and at least {least}")


def tune(model: handful.Model, sets: list[NamedSet], count: int) -> None:
    """Prints the best of each peer's grid. Those of the validation sets are the defaults in peers.py."""
    drawn = [
        (task, Inputs(model, named, task))
        for named in sets
        for kind in KINDS
        for task in tasks(named.truth, kind, count)
        if named.is_ordinary and task.transductive
    ]
    methods: dict[str, tuple[Callable[..., np.ndarray], list[dict]]] = {
        "StatA": (lambda x, **settings: peers.stat_a(x.images, x.prompts, **settings), peers.STATA_GRID),
        "Tip-Adapter": (
            lambda x, **settings: peers.tip_adapter(x.images, x.prompts, x.examples, **settings),
            peers.TIP_GRID,
        ),
    }
    for name, (method, grid) in methods.items():
        means = [np.mean([np.mean(method(x, **each).argmax(1) == task.truth) for task, x in drawn]) for each in grid]
        print(f"{name}: {grid[np.argmax(means)]} gives {max(means):.1%}, and the worst {min(means):.1%}", flush=True)
