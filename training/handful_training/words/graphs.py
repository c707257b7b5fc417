"""The network as the two graphs that the SDK runs, checked against PyTorch."""

from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from handful.bundle.words import FIT_FILE, RECALL_FILE, STATE, WEIGHTS
from handful.core.errors import ModelError
from handful.onnx.graph import Graph
from handful_training.export.trace import trace
from handful_training.parts.component import Tensors
from handful_training.words.network import Answer, Context, Images, Weighing, WordsNetwork
from handful_training.words.reader import EDGES, Reader, distances
from handful_training.words.tower import TOWER

TOLERANCE = 1e-3
# Classes, examples, images of the pile, and targets.
TRACED_SHAPE = (6, 8, 10, 11)
CHECKED_SHAPES = [(2, 0, 0, 1), (2, 2, 1, 2), (5, 5, 30, 5), (9, 3, 12, 40)]
FREE_AXES = {
    "rows": [0],
    "target": [0],
    "texts": [0],
    "present": [0],
    "labels": [0, 1],
    "head": [0, 1],
    "head_unknown": [0],
} | {
    STATE + name: axes
    for name, axes in {
        **dict.fromkeys(["points", "texts", "present", "worded", "heard", "match_mean", "match_deviation"], (0,)),
        **dict.fromkeys(["weights", "bias", "offset"], (0,)),
        **dict.fromkeys(["labels", "centred_matches", "soft"], (0, 1)),
        "precision": (1, 2),
        "tightness": (1,),
    }.items()
}


class WordsModel(nn.Module):
    """Its inputs and outputs have a row for each image, and a column for each class."""

    def __init__(self) -> None:
        super().__init__()
        self.reader, self.network = Reader(), WordsNetwork()

    def forward(self, file: str, inputs: Tensors) -> Tensors:
        return self.fit(inputs) if file == FIT_FILE else self.recall(inputs)

    def fit(self, inputs: Tensors) -> Tensors:
        """`rows` are examples, with `labels`, and the pile. One at least is there, if only as padding."""
        points, texts = self.reader.points(inputs["rows"]), inputs["texts"]
        rows = self._images(inputs["rows"], points, texts, inputs)
        answers, context, weighing = self.network.fit(
            rows, inputs["present"], inputs["labels"].T, self.reader.names(texts)
        )
        state = {"points": points, "texts": texts, **context._asdict(), **weighing._asdict()}
        return _outputs(answers[-1], rows, context) | {STATE + name: value for name, value in state.items()}

    def recall(self, inputs: Tensors) -> Tensors:
        images = self._images(inputs["target"], inputs[f"{STATE}points"], inputs[f"{STATE}texts"], inputs)
        context = Context(*(inputs[STATE + name] for name in Context._fields))
        weighing = Weighing(*(inputs[STATE + name] for name in Weighing._fields))
        return _outputs(self.network.recall(images, context, weighing), images, context)

    def _images(self, features: Tensor, points: Tensor, texts: Tensor, inputs: Tensors) -> Images:
        matches = self.reader.matches(self.reader.directions(features), texts)
        return Images(
            distances(self.reader.points(features), points), matches, inputs["head"].T, inputs["head_unknown"]
        )


def _outputs(answer: Answer, images: Images, context: Context) -> Tensors:
    """Where the head knows every class, its `unknown` stands."""
    unknown = torch.where(context.heard.amin(0) > 0, images.head_unknown, answer.unknown.sigmoid())
    return {"probabilities": answer.logits.softmax(0).T, "unknown": unknown}


@torch.no_grad()
def write_graphs(model: WordsModel, folder: Path) -> float:
    """Returns their largest difference from PyTorch, on shapes that they were not traced with."""
    model.requires_grad_(False)
    for file, function, inputs in _calls(model, *TRACED_SHAPE):
        onnx.save(trace(function, inputs, FREE_AXES), folder / file)
    graphs = {file: Graph(folder / file, "cpu", threads=1, fixed_shapes=False) for file in (FIT_FILE, RECALL_FILE)}
    gaps = []
    for shape in CHECKED_SHAPES:
        for file, function, inputs in _calls(model, *shape):
            expected, outputs = function(inputs), graphs[file].run({name: x.numpy() for name, x in inputs.items()})
            gaps += [
                np.abs(outputs[name].numpy() - expected[name].numpy()).max() for name in ("probabilities", "unknown")
            ]
    if not (difference := float(np.max(gaps))) <= TOLERANCE:
        raise ModelError(f"the graphs in {folder} differ from PyTorch by {difference:.2g}: do not use them")
    return difference


def example_inputs(model: WordsModel, ways: int, examples: int, pile: int, targets: int) -> tuple[Tensors, Tensors]:
    """Random inputs of `fit`, and those of `recall` but for the state. The last row is padding."""
    generator = torch.Generator().manual_seed(0)

    def images(name: str, count: int) -> Tensors:
        return {
            name: model.reader.mean + torch.randn(count, EDGES[-1], generator=generator) / model.reader.scale / 40,
            "head": torch.randn(count, ways, generator=generator).softmax(1),
            "head_unknown": torch.rand(count, generator=generator),
        }

    places = torch.arange(examples + pile + 1)
    fit = images("rows", len(places)) | {
        "texts": F.normalize(torch.randn(ways, TOWER.output.width, generator=generator), dim=1),
        "present": (places < examples + pile).float(),
        "labels": F.one_hot(places % ways, ways).float() * (places < examples)[:, None],
    }
    return fit, images("target", targets)


def _calls(model: WordsModel, *shape: int) -> list[tuple]:
    fit, recall = example_inputs(model, *shape)
    state = {name: value for name, value in model.fit(fit).items() if name.startswith(STATE)}
    weights = {WEIGHTS + name: value for name, value in model.state_dict().items()}

    def call(file: str, inputs: Tensors) -> Tensors:
        return functional_call(model, {name.removeprefix(WEIGHTS): inputs[name] for name in weights}, (file, inputs))

    inputs = {FIT_FILE: fit | weights, RECALL_FILE: recall | state | weights}
    return [(file, partial(call, file), inputs[file]) for file in inputs]
