"""`handful-train export`. A bundle is built aside and checked before it takes its place."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import onnx

from handful.bundle import DEFAULT_MODEL, Bundle, read_bundle
from handful.bundle.catalog import SHIPPED
from handful.bundle.manifest import (
    ADAPT_FILE,
    CARD_FILE,
    EMBED_FILE,
    MANIFEST_FILE,
    PREDICT_FILE,
    RECALL_FILE,
    RECONSIDER_FILE,
    WEIGHTS_FILE,
    HeadRecord,
    Manifest,
    Preprocessing,
    Trunk,
)
from handful.bundle.trunk import joined_graph
from handful.core.built import file_checksum
from handful.core.errors import ModelError, OutputError
from handful.core.files import writing
from handful.core.terminal import say
from handful_training.export.card import model_card
from handful_training.export.check import check_graphs
from handful_training.export.graphs import export_graphs, graph_sources
from handful_training.messages import warn
from handful_training.model.ensemble import Ensemble
from handful_training.model.learner import Learner
from handful_training.model.weights import load_weights
from handful_training.parts.component import Tensors
from handful_training.recipes.config import Config, stored_config
from handful_training.runs.checkpoint import Checkpoint, serialize
from handful_training.runs.run import Run

CONTENTS = (ADAPT_FILE, EMBED_FILE, PREDICT_FILE, RECALL_FILE, RECONSIDER_FILE, WEIGHTS_FILE, CARD_FILE)


def export_run(run: Run, out: Path, *, self_contained: bool = False, force: bool = False) -> Bundle:
    last = run.last()
    if last.updates < run.config.train.updates:
        warn(f"{run.folder} is unfinished: it has had {last.updates} of {run.config.train.updates} updates")
    model = run.model(last)
    with _staged(out, force) as folder:
        if run.record.trunk:
            shutil.copyfile(run.folder / EMBED_FILE, folder / EMBED_FILE)
        _write_model(
            model, run.config, run.record.trunk, out, folder, run.record.data, _scores(run, last), self_contained
        )
    return read_bundle(out)


def export_untrained(config: Config, weights: Tensors, out: Path, *, force: bool = False) -> Bundle:
    """Export a model whose weights were not meta-trained, and so have no run."""
    assert config.trunk
    with _staged(out, force) as folder:
        trunk = config.trunk.write(config.data.size, folder / EMBED_FILE)
        learner = config.new_learner((sum(output.width for output in trunk.outputs),))
        load_weights(learner, weights, "the weights given")
        _write_model(Ensemble([learner]).eval(), config, trunk, out, folder, data={}, scores={})
    return read_bundle(out)


def export_learner(
    learner: Learner,
    config: Config,
    trunk: Trunk,
    embed: onnx.ModelProto,
    out: Path,
    *,
    data: dict[str, Any],
    scores: dict[str, Any],
    force: bool = False,
) -> Bundle:
    """Export a model that was trained outside a run, on the features of the graph `embed`."""
    with _staged(out, force) as folder:
        onnx.save(embed, folder / EMBED_FILE)
        _write_model(Ensemble([learner]).eval(), config, trunk, out, folder, data, scores)
    return read_bundle(out)


def export_copy(
    bundle: Bundle,
    out: Path,
    *,
    self_contained: bool = False,
    scores: dict[str, Any] | None = None,
    force: bool = False,
) -> Bundle:
    """Under another name, with further `scores`. A self-contained one holds its trunk's weights, for offline hosts."""
    bundle.verify()
    config = stored_config(bundle.manifest.config, bundle.folder / MANIFEST_FILE)
    changes = {"name": out.resolve().name, "scores": bundle.manifest.scores | (scores or {})}
    with _staged(out, force) as folder:
        for name in bundle.manifest.files.keys() & CONTENTS:
            shutil.copyfile(bundle.folder / name, folder / name)
        _seal(folder, bundle.manifest.model_copy(update=changes), config, self_contained)
    return read_bundle(out)


def refuse_taken(out: Path, force: bool) -> None:
    with writing(out):
        if (out / MANIFEST_FILE).exists():
            if not force:
                raise OutputError(f"{out} is a bundle already: choose another folder, or replace it with --force")
        elif out.exists() and any(not path.name.startswith(".") for path in out.iterdir()):
            raise OutputError(f"{out} holds other files: choose a new folder for the bundle")


def _write_model(
    model: Ensemble,
    config: Config,
    trunk: Trunk | None,
    out: Path,
    folder: Path,
    data: dict[str, Any],
    scores: dict[str, Any],
    self_contained: bool = False,
) -> None:
    """Write every file but the `embed` graph into the scratch `folder` of the bundle `out`."""
    (folder / WEIGHTS_FILE).write_bytes(serialize(model.weights()))
    difference = _write_graphs(model, folder)
    manifest = Manifest(
        name=out.resolve().name,
        method=config.method,
        description=config.description,
        preprocessing=Preprocessing(size=config.data.size),
        trunk=trunk,
        head=HeadRecord(kind=model.head_kind, reads=tuple(output.name for output in trunk.outputs) if trunk else ()),
        accepts=model.accepts,
        outputs=model.outputs,
        condensing=config.condensing,
        files={},
        config=config.model_dump(mode="json"),
        data=data,
        scores=scores | {"export_difference": difference},
    )
    _seal(folder, manifest, config, self_contained)


def _write_graphs(model: Ensemble, folder: Path) -> float:
    """Returns their largest difference from PyTorch."""
    # The default model's graphs hold no weights and take any views, and tracing them takes minutes.
    if model.outputs.recall and len(model.members) == 1:
        with suppress(ModelError, FileNotFoundError):
            for name in graph_sources(model):
                shutil.copyfile(SHIPPED / DEFAULT_MODEL / name, folder / name)
            return check_graphs(model, folder)
    say("tracing the inner loops")
    for name, graph in export_graphs(model).items():
        onnx.save(graph, folder / name)
    return check_graphs(model, folder)


def _scores(run: Run, last: Checkpoint) -> dict[str, Any]:
    epochs = run.chosen_epochs(last) or [epoch for epoch in last.history if epoch["updates"] == last.updates]
    validation = [{"epoch": epoch["epoch"], **epoch["validation"]} for epoch in epochs if epoch["validation"]]
    return {"updates": last.updates, "validation": validation}


def _seal(folder: Path, manifest: Manifest, config: Config, self_contained: bool) -> None:
    """Write the card, and last the manifest with every file's checksum."""
    if self_contained and manifest.trunk and manifest.trunk.source:
        onnx.save(joined_graph(folder, manifest.trunk), folder / EMBED_FILE)
        trunk = manifest.trunk.model_copy(update={"source": None, "joined": ()})
        manifest = manifest.model_copy(update={"trunk": trunk})
    (folder / CARD_FILE).write_bytes(model_card(manifest, config).encode())
    files = {name: file_checksum(folder / name) for name in CONTENTS if (folder / name).exists()}
    sealed = manifest.model_copy(update={"files": files})
    (folder / MANIFEST_FILE).write_bytes(sealed.model_dump_json(indent=1).encode() + b"\n")


@contextmanager
def _staged(out: Path, force: bool) -> Iterator[Path]:
    """A scratch folder, whose files move into `out` if the block ends well."""
    refuse_taken(out, force)
    with writing(out):
        out.resolve().parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export-", dir=out.resolve().parent) as scratch:
            yield Path(scratch)
            out.mkdir(exist_ok=True)
            for name in (*CONTENTS, MANIFEST_FILE):
                if Path(scratch, name).exists():
                    shutil.move(Path(scratch, name), out / name)
                else:
                    (out / name).unlink(missing_ok=True)
