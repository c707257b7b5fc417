"""From the recipe's sets to the folder that the SDK reads."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save

from handful.bundle import open_bundle
from handful.bundle.manifest import WEIGHTS_FILE
from handful.bundle.words import MANIFEST_FILE, TOWER_FILE, WORDS_MODEL, WordsBundle, WordsManifest
from handful.core.built import file_checksum
from handful.core.errors import OutputError
from handful.core.settings import Settings
from handful.core.terminal import progress_bar, say
from handful.encoders.text import TextEncoder
from handful.features.rows import columns_of
from handful.pipeline.pipeline import Pipeline
from handful_training.words.data import Recipe, read_sets, vectors_of
from handful_training.words.fitting import fit
from handful_training.words.graphs import WordsModel, write_graphs
from handful_training.words.reader import READS
from handful_training.words.tasks import Batch, TaskSource
from handful_training.words.tower import TOWER, write_tower
from handful_training.words.wording import Wordings


def build(recipe: Recipe, data: Path, folder: Path, seed: int = 0) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise OutputError(f"{folder} is not empty: choose a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    write_tower(folder / TOWER_FILE)
    encoder = TextEncoder(write_manifest(folder), Settings.from_environment(), disk_cache=True)
    torch.manual_seed(seed)
    model, rng = WordsModel(), np.random.default_rng(seed)
    batches = draw_batches(model, recipe, data, encoder, rng)
    wordings = Wordings(vectors_of(recipe.meaningless, encoder), vectors_of(recipe.unrelated, encoder), rng)
    for cycle in recipe.cycles:
        fit(model.network, model.reader, batches, wordings, cycle, rng)
    write_model(model, folder)


def draw_batches(
    model: WordsModel, recipe: Recipe, data: Path, encoder: TextEncoder, rng: np.random.Generator
) -> list[Batch]:
    """It also gives the model's reader the statistics of the data."""
    settings = Settings.from_environment()
    images = Pipeline(open_bundle(WORDS_MODEL, settings), settings, disk_cache=True)
    sets, columns = read_sets(data, recipe, images, encoder), columns_of(READS, images.head.outputs)
    classes = [torch.from_numpy(rows[:, columns]) for each in sets for rows in each.classes]
    model.reader.measure(classes, torch.from_numpy(vectors_of(recipe.blank, encoder)))
    source, batches = TaskSource(sets, images.head, model.reader, rng), []
    with progress_bar("Drawing tasks") as progress:
        for done in range(1, recipe.batches + 1):
            batches.append(source.batch())
            progress(done, recipe.batches)
    return batches


def write_model(model: WordsModel, folder: Path) -> None:
    write_weights(model, folder)
    difference = write_graphs(model, folder)
    write_manifest(folder)
    say(f"wrote {folder}, which matches PyTorch within {difference:.1e}")


def write_weights(model: WordsModel, folder: Path) -> None:
    (folder / WEIGHTS_FILE).write_bytes(save({name: value.clone() for name, value in model.state_dict().items()}))


def write_manifest(folder: Path) -> WordsBundle:
    files = {path.name: file_checksum(path) for path in sorted(folder.iterdir()) if path.name != MANIFEST_FILE}
    manifest = WordsManifest(tower=TOWER, reads=READS, files=files)
    (folder / MANIFEST_FILE).write_text(manifest.model_dump_json(indent=1) + "\n", "utf-8")
    return WordsBundle(folder, manifest)
