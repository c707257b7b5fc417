"""The network that weighs words: its statistics against plain refits, its training, and its shipped graphs."""

import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from handful.bundle.manifest import WEIGHTS_FILE
from handful.bundle.words import FIT_FILE, RECALL_FILE, STATE, WEIGHTS, shipped_words
from handful.features.rows import columns_of, unit
from handful.onnx.graph import Graph
from handful_training.words.data import Cycle, NamedSet, Recipe
from handful_training.words.fitting import batch_loss, fit
from handful_training.words.graphs import WordsModel, example_inputs
from handful_training.words.reader import READS
from handful_training.words.tasks import TaskSource
from handful_training.words.tower import TOWER
from handful_training.words.wording import Wordings
from tests.clothes import accurate


@pytest.fixture(scope="module")
def shipped():
    model = WordsModel().requires_grad_(False)
    model.load_state_dict(load_file(shipped_words().folder / WEIGHTS_FILE))
    return model


@pytest.mark.parametrize("shape", [(2, 0, 0, 1), (3, 1, 1, 3), (7, 9, 25, 4)])
def test_the_shipped_graphs_are_the_training_code_with_the_shipped_weights(shipped, shape):
    assert (shipped_words().manifest.tower, shipped_words().manifest.reads) == (TOWER, READS)
    rows, targets = example_inputs(shipped, *shape)
    fitted = shipped.fit(rows)
    targets |= {name: value for name, value in fitted.items() if name.startswith(STATE)}
    for file, inputs, expected in ((FIT_FILE, rows, fitted), (RECALL_FILE, targets, shipped.recall(targets))):
        graph = Graph(shipped_words().file(file), "cpu", threads=1, fixed_shapes=False)
        weights = {WEIGHTS + name: value for name, value in shipped.state_dict().items()}
        outputs = graph.run({name: value.numpy() for name, value in (inputs | weights).items()})
        for name in ("probabilities", "unknown"):
            np.testing.assert_allclose(outputs[name].numpy(), expected[name], atol=1e-3)


def test_padding_changes_no_answer(shipped):
    rows, _ = example_inputs(shipped, 4, 5, 20, 1)
    padded = shipped.fit(rows)
    bare = shipped.fit({name: value if name == "texts" else value[:-1] for name, value in rows.items()})
    np.testing.assert_allclose(padded["probabilities"][:-1], bare["probabilities"], atol=1e-4)


def test_a_row_of_the_pile_is_answered_nearly_as_it_would_be_from_outside(shipped):
    rows, _ = example_inputs(shipped, 3, 0, 200, 1)
    inside = shipped.fit(rows)["probabilities"][0]
    state = shipped.fit({name: value if name == "texts" else value[1:] for name, value in rows.items()})
    first = {"target": rows["rows"][:1], "head": rows["head"][:1], "head_unknown": rows["head_unknown"][:1]}
    np.testing.assert_allclose(shipped.recall(state | first)["probabilities"][0], inside, atol=0.05)


def test_training_on_drawn_tasks_lowers_the_loss():
    rng, head, width = np.random.default_rng(0), accurate().pipeline.head, TOWER.output.width
    centres = rng.standard_normal((24, sum(output.width for output in head.outputs)), np.float32)
    classes = [centre + 3 * rng.standard_normal((5, len(centre)), np.float32) for centre in centres]
    words = unit(rng.standard_normal((40, width), np.float32))
    names = unit(words[:24] + 0.2 * unit(centres[:, columns_of((TOWER.output,), head.outputs)]))
    torch.manual_seed(0)
    model = WordsModel()
    model.reader.measure(
        [torch.from_numpy(rows[:, columns_of(READS, head.outputs)]) for rows in classes], torch.eye(width)
    )
    source = TaskSource([NamedSet(classes, names, 1)], head, model.reader, rng)
    batches = [source.batch() for _ in range(3)]

    def loss():
        wordings = Wordings(words[24:32], words[32:], np.random.default_rng(1))
        return sum(
            batch_loss(model.network, model.reader, each, wordings, np.random.default_rng(1)) for each in batches
        )

    before = loss()
    fit(
        model.network,
        model.reader,
        batches,
        Wordings(words[24:32], words[32:], rng),
        Cycle(updates=80, learning_rate=6e-3),
        rng,
    )
    assert loss() < 0.8 * before


def test_the_recipe_names_only_training_sets():
    sources = tomllib.loads((Path(__file__).parents[2] / "benchmarks/default_model/sources.toml").read_text("utf-8"))
    originals = {name.removesuffix("-tiny").removesuffix("-close-up") for name in Recipe.read().sets}
    assert {sources[name]["role"] for name in originals} == {"train"}
