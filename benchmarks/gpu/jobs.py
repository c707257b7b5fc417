"""The queue's jobs, in the order of their priority."""

import re
from dataclasses import dataclass
from pathlib import Path

from benchmarks.gpu.offline import ROOT
from handful_training.recipes.files import shipped_names

FIRST = [
    "mamlpp-mini-imagenet-5w1s",
    "sca-mini-imagenet-5w1s",
    "maml-plain-multi-5w1s",
    "arml-plain-multi-5w1s",
    "caml-plain-multi-5w1s",
    "mamlpp-mini-imagenet-5w5s",
    "sca-mini-imagenet-5w5s",
    "maml-plain-multi-5w5s",
    "arml-plain-multi-5w5s",
    "caml-plain-multi-5w5s",
]
TEST_TASKS = {
    "mini-imagenet": 600,
    "cub": 600,
    "omniglot": 600,
    "plain-multi": 1000,
    "domainnet": 1000,
    "unseen-set": 1000,
}
"""By data folder, in the order of their priority."""
PAPER_CONFIG = re.compile(rf"(?P<method>.+)-(?P<data>{'|'.join(TEST_TASKS)})-(?P<shape>\d+w\d+s)(?P<variant>.*)")
SMALL = (
    "data.size=32",
    "data.max_images=20",
    "train.epochs=2",
    "train.updates_per_epoch=1",
    "train.validation_tasks=2",
)


@dataclass(frozen=True)
class Command:
    """Its output is its result. It cannot be resumed, so it must fit in one slice."""

    name: str
    arguments: list[str]
    """For Python, at the top of the checkout."""
    data: str = ""


@dataclass(frozen=True)
class Training:
    """A shipped config, trained over any number of slices and then tested."""

    name: str
    data: str
    reference: str | None
    """The run that it is compared with, task by task."""


def commands(data: Path, rehearsal: bool) -> list[Command]:
    marked = [path for path in sorted((ROOT / "tests").rglob("*.py")) if "mark.cuda" in path.read_text("utf-8")]
    device = "--device=cpu" if rehearsal else "--device=cuda"
    few_rounds = (
        ["--rounds=2", "--set=data.size=16", "--set=tasks.targets=1", "--set=train.tasks_per_update=2"]
        if rehearsal
        else []
    )
    photos = [f"--data={data / 'plain-multi/birds'}", *(["--repeats=1"] if rehearsal else [])]
    return [
        Command("cuda-tests", ["-m", "pytest", "-q", "-m", "cuda", *map(str, marked)]),
        Command("speed-prediction", ["-m", "benchmarks.speed", "small", device, *photos], "plain-multi/birds"),
        Command("speed-higher", ["-m", "benchmarks.meta_speed", "higher", device, *few_rounds]),
        Command("speed-high-end", ["-m", "benchmarks.meta_speed", "high-end", device, *few_rounds]),
    ]


def trainings() -> list[Training]:
    """Every config of the papers at its full budget."""
    names = [name for name in shipped_names() if not name.endswith(("-cpu", "-frozen"))]
    named = [match for name in names if (match := PAPER_CONFIG.fullmatch(name))]
    named.sort(key=lambda match: ([*FIRST, match[0]].index(match[0]), list(TEST_TASKS).index(match["data"])))
    return [Training(match[0], match["data"], _reference(match)) for match in named]


def _reference(config: re.Match[str]) -> str | None:
    methods = ["mamlpp"] if config["method"] == "sca" else ["maml", "arml"]
    backbone = "-high-end" if "high-end" in config["variant"] else ""
    names = [f"{method}-{config['data']}-{config['shape']}{backbone}" for method in methods]
    reference = next((name for name in names if name in shipped_names()), None)
    return None if reference == config[0] else reference
