"""The queue's jobs, the most telling first."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.gpu.offline import ROOT

PLUGIN = ROOT / "examples/plugin"
PHOTOS = "photos"
"""The data folder whose sets the parity check and the timings read."""
SETS = "train"
"""The data folder that `benchmarks.default_model --sets train` fills."""
TASKS = 100
PACKS = "packs"
"""The data folder that `benchmarks.papers pack` fills."""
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


@dataclass(frozen=True)
class Command:
    """Its output is its result."""

    name: str
    arguments: list[str]
    """For Python, at the top of the checkout."""
    data: str = ""
    alone: bool = False
    """Whether it needs the host to itself."""
    resumes: bool = False
    """If not, it must fit in one slice."""


@dataclass(frozen=True)
class Training:
    """A shipped config or one of the example plug-in's, trained over any number of slices and then tested."""

    name: str
    data: str
    tasks: int
    """In the test, for each set."""
    reference: str | None = None
    """The run that it is compared with, task by task."""
    overrides: list[str] = field(default_factory=list)
    test_data: str | None = None
    """Another data folder to test on, for a config that holds out no classes."""
    alone, resumes = False, True

    @property
    def config(self) -> Path | str:
        file = PLUGIN / f"{self.name}.toml"
        return file if file.exists() else self.name


def commands(data: Path, state: Path, rehearsal: bool) -> list[Command | Training]:
    marked = [path for path in sorted((ROOT / "tests").rglob("*.py")) if "mark.cuda" in path.read_text("utf-8")]
    device = "--device=cpu" if rehearsal else "--device=cuda"
    photos = data / PHOTOS
    first_set = min(photos.glob("*/"), default=photos)

    def small(*options: str) -> tuple[str, ...]:
        return options if rehearsal else ()

    parity = ["-m", "benchmarks.gpu.parity", f"--data={photos}", device, *small("--tasks=2", "--images=6")]
    speed = ["-m", "benchmarks.speed", f"--data={first_set}", device, *small("--repeats=1", "--smaller=25")]
    meta_speed = ["-m", "benchmarks.meta_speed", device]
    meta_speed += small("--rounds=2", "--set=data.size=16", "--set=tasks.targets=1", "--set=train.tasks_per_update=2")
    short_runs = ["-m", "benchmarks.papers", "run", f"--packs={data / PACKS}", f"--out={state / 'short-runs'}", device]
    specialise = ["-m", "handful_training", "specialise", str(first_set), str(state / "specialised"), device, "--force"]
    specialise += ["--minutes=0" if rehearsal else "--minutes=3"]
    return [
        Command("cuda-tests", ["-m", "pytest", "-q", "-rs", "-m", "cuda", "-n", "auto", *map(str, marked)]),
        Command("parity", parity, PHOTOS),
        Command("speed-prediction", [*speed, "small", "features", "supports"], PHOTOS, alone=True),
        Command("speed-serving", [*speed, "--classifiers=50", "served"], PHOTOS, alone=True),
        Command("specialise", specialise, PHOTOS, alone=True, resumes=True),
        Training("default", SETS, TASKS, test_data=PHOTOS),
        Command("short-runs", short_runs, PACKS, alone=True, resumes=True),
        Command("speed-higher", [*meta_speed, "higher"], alone=True),
        Command("speed-high-end", [*meta_speed, "high-end"], alone=True),
    ]


def papers() -> list[Training]:
    """Every config of the papers at its full budget."""
    from handful_training.recipes.files import shipped_names

    configs = [*shipped_names(), *sorted(path.stem for path in PLUGIN.glob("*.toml"))]
    names = [name for name in configs if not name.endswith(("-cpu", "-frozen"))]
    named = [match for name in names if (match := PAPER_CONFIG.fullmatch(name))]
    named.sort(key=lambda match: ([*FIRST, match[0]].index(match[0]), list(TEST_TASKS).index(match["data"])))
    return [
        Training(
            match[0],
            match["data"],
            TEST_TASKS[match["data"]],
            _reference(match, names),
            ["data.leave_out=['evaluation']"] if match["data"] == "omniglot" else [],
        )
        for match in named
    ]


def _reference(config: re.Match[str], shipped: list[str]) -> str | None:
    methods = {"sca": ["mamlpp"], "leo-sca": ["leo"]}.get(config["method"], ["maml", "arml"])
    backbone = "-high-end" if "high-end" in config["variant"] else ""
    names = [f"{method}-{config['data']}-{config['shape']}{backbone}" for method in methods]
    reference = next((name for name in names if name in shipped), None)
    return None if reference == config[0] else reference
