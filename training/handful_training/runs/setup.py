"""Making a folder ready to train in, without harm to what it holds."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from handful.bundle.manifest import EMBED_FILE, Trunk
from handful.core.errors import OutputError, SettingsError
from handful.core.files import writing
from handful.core.settings import Settings
from handful.core.terminal import say
from handful.encoders.image import ImageEncoder
from handful_training.data.splits import Corpus
from handful_training.messages import listing
from handful_training.parts.component import Tensors
from handful_training.recipes.config import Config
from handful_training.recipes.tables import flatten
from handful_training.runs.run import Run, RunRecord, is_run

LOCK_FILE = ".lock"
UNCHECKED_SETTINGS = ("method", "description", "notes", "init")
"""They have no effect on a run that has started."""
CHANGEABLE_SETTINGS = (
    "train.epochs",
    "train.learning_rate",
    "train.final_learning_rate",
    "train.clip_norm",
    "train.clip_value",
    "train.vmap",
    "train.compile",
    "train.cuda_graph",
    "train.bfloat16",
)


class StartingWeights(NamedTuple):
    """The weights that `--init` names, and what they were trained on."""

    name: str
    model_id: str
    weights: Tensors
    data: dict[str, Any]
    """Their class split, so that an evaluation can leave out the classes that they have seen."""
    size: int
    trunk: Trunk | None
    trunk_config: dict[str, Any] | None = None
    trunk_graph: Path | None = None
    """A run with the same trunk config and image size copies this graph, and so shares its cached features."""

    def record(self) -> dict[str, Any]:
        return {"name": self.name, "model_id": self.model_id, "data": self.data}


@contextmanager
def claimed(out: Path) -> Iterator[None]:
    """Take a folder that is new, empty or a run's, and keep other commands out of it."""
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
        others = [path for path in out.iterdir() if not path.name.startswith(".") and path.name != EMBED_FILE]
        if others and not is_run(out):
            raise OutputError(f"{out} holds other files and no run: give --out a new folder")
    with locked(out):
        yield


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / LOCK_FILE)
    with writing(folder):
        try:
            lock.acquire(timeout=0)
        except Timeout as error:
            raise OutputError(f"another command is training {folder}: stop it, or choose another folder") from error
    try:
        for draft in folder.glob(".*.part"):  # left by a kill in mid-write
            draft.unlink()
        yield
    finally:
        lock.release()


def create_run(
    out: Path, config: Config, corpus: Corpus, start: StartingWeights | None, settings: Settings, device: str
) -> None:
    data = corpus.record()
    if start:
        data["init"] = start.record()
    trunk = _write_trunk(out, config, start)
    embedder = ImageEncoder(out, trunk, config.data.size, settings, device=device, disk_cache=True)
    input_shape = embedder.embed(corpus.train[0].images[:1]).shape[1:]
    Run.write(out, RunRecord(config=config.model_dump(mode="json"), data=data, trunk=trunk, input_shape=input_shape))


def _write_trunk(out: Path, config: Config, start: StartingWeights | None) -> Trunk | None:
    if config.trunk is None:
        return None
    wanted = (config.data.size, config.trunk.model_dump(mode="json"))
    if start and start.trunk_graph and (start.size, start.trunk_config) == wanted:
        shutil.copyfile(start.trunk_graph, out / EMBED_FILE)
        return start.trunk
    say("exporting the trunk")
    return config.trunk.write(config.data.size, out / EMBED_FILE)


def revise_run(run: Run, config: Config, corpus: Corpus) -> None:
    """Refuse what would make this another run, and record the changes that are allowed."""
    old, new = (dict(flatten(each.model_dump(mode="json"))) for each in (run.config, config))
    changed = sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))
    advice = "repeat the first command to resume it, or give --out another folder"
    if fixed := [key for key in changed if key not in (*UNCHECKED_SETTINGS, *CHANGEABLE_SETTINGS)]:
        was = listing([f"{key} = {old.get(key)!r}" for key in fixed])
        raise SettingsError(f"{run.folder} was started with other settings ({was}): {advice}")
    if any(run.record.data[part] != sets for part, sets in corpus.record().items()):
        raise SettingsError(f"{run.folder} was started on other classes or images: {advice}")
    if not changed:
        return
    update = run.last().updates
    changes = [
        {"update": update, "key": key, "from": old[key], "to": new[key]}
        for key in changed
        if key in CHANGEABLE_SETTINGS
    ]
    for change in changes:
        say("{key} changes from {from} to {to}".format_map(change))
    data = run.record.data | {"changes": run.record.data.get("changes", []) + changes}
    Run.write(run.folder, run.record.model_copy(update={"config": config.model_dump(mode="json"), "data": data}))
