"""The runs behind docs/papers.md."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

BMAML = str(Path(__file__).parents[2] / "examples/plugin/bmaml")
"""The example plug-in's configs are files, whose paths start so."""


class Experiment(NamedTuple):
    pack: str
    configs: str
    """What follows the method in the names of its configs."""
    runs: dict[str, list[str]]
    """By name: a method, then changes to its config. The first run is the one that the others are compared with."""
    changes: tuple[str, ...] = ()
    """To every run's config."""
    seeds: int = 3
    tasks: int = 600
    """For each test set."""


class Job(NamedTuple):
    experiment: str
    run: str
    seed: int

    @property
    def name(self) -> str:
        return f"{self.experiment}.{self.run}.{self.seed}"

    @property
    def config(self) -> tuple[str, list[str]]:
        experiment = EXPERIMENTS[self.experiment]
        method, *changes = experiment.runs[self.run]
        return f"{method}-{experiment.configs}", [*experiment.changes, *changes, f"train.seed={self.seed}"]


SUPPORT_NORM, UNCENTRED, UNDISTILLED = "modulator.norm=support", "modulator.centred=false", "modulator.distillation=0"
ON_A_GPU = ("train.vmap=true", "train.cuda_graph=true", "train.bfloat16=false")
OMNIGLOT_METHODS = ("maml", "matching", "baseline", "baselinepp", "reptile", "mt-net", "meta-sgd", "mamlpp")

EXPERIMENTS = {
    "pixels": Experiment("32px", "multi-domain-5w1s-32px", {"maml": ["maml"], "caml": ["caml"]}),
    "omniglot": Experiment(
        "omniglot",
        "omniglot-5w1s-cpu",
        {method: [method] for method in OMNIGLOT_METHODS}
        | {f"reptile-{rate}": ["reptile", f"inner.rate={rate}"] for rate in (0.03, 0.3)}
        | {"baseline-0.2": ["baseline", "inner.rate=0.2"]}
        | {"bmaml": [BMAML], "bmaml-targets": [BMAML, "objective=targets"]},
        ("data.leave_out=['evaluation']", *ON_A_GPU),
        seeds=1,
        tasks=1000,
    ),
    "frozen": Experiment(
        "frozen",
        "multi-domain-5w1s-frozen",
        {
            "maml": ["maml"],
            "caml": ["caml"],
            "undistilled": ["caml", UNDISTILLED],
            "no-graph": ["caml", "modulator.nodes=0"],
            "mumo": ["mumo"],
            "hsml": ["hsml"],
            "arml": ["arml"],
        },
    ),
    "critic": Experiment(
        "cub", "cub-5w1s-frozen", {method: [method] for method in ("mamlpp", "sca", "leo", "leo-sca")}, seeds=1
    ),
    "causes": Experiment(
        "32px",
        "multi-domain-5w1s-32px",
        {
            "authors": ["caml", SUPPORT_NORM, UNCENTRED],
            "authors-undistilled": ["caml", SUPPORT_NORM, UNCENTRED, UNDISTILLED],
            "image-norm": ["caml", UNCENTRED],
            "image-norm-undistilled": ["caml", UNCENTRED, UNDISTILLED],
            "image-norm-centred": ["caml"],
            "arml-authors": ["arml", SUPPORT_NORM, UNCENTRED],
            "arml-image-norm-centred": ["arml"],
        },
        ("train.epochs=3",),
        seeds=1,
        tasks=200,
    ),
}


def jobs() -> Iterator[Job]:
    """Seed by seed, so that running out of time costs seeds and not methods."""
    for seed in range(max(experiment.seeds for experiment in EXPERIMENTS.values())):
        for name, experiment in EXPERIMENTS.items():
            yield from (Job(name, run, seed) for run in experiment.runs if seed < experiment.seeds)
