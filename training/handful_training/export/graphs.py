"""The `adapt`, `predict` and `reconsider` graphs, traced from the code that trained the model."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import onnx
import torch
from torch import Tensor, nn

from handful.bundle.manifest import ADAPT_FILE, PREDICT_FILE, RECALL_FILE, RECONSIDER_FILE
from handful.heads.traced import KEPT
from handful.heads.views import READER, neutral_reader
from handful_training.export.trace import trace
from handful_training.model.ensemble import Ensemble
from handful_training.parts.component import Tensors
from handful_training.parts.state import DOUBT, under

STATE, WEIGHTS = "state.", "weights."
GREY, CONTRAST = 128, 40
TRACED, UNLIKE = ([2, 2, 3], 11), ([3, 2, 4, 4], 17)
"""The shots of each class, and the targets, of two tasks that share no size."""
FOREIGN_EXCESS = 23


class GraphSource(NamedTuple):
    function: Callable[[Ensemble, Tensors], Tensors]
    reads: tuple[str, ...]
    """The prefixes of its inputs' names, apart from the weights."""


def adapt_outputs(model: Ensemble, inputs: Tensors) -> Tensors:
    state = model.adapt(inputs["support"], inputs["labels"])
    return {STATE + name: value for name, value in state.items()} | (
        {"doubt": state[DOUBT]} if model.outputs.doubt else {}
    )


def predict_outputs(model: Ensemble, inputs: Tensors) -> Tensors:
    answer = model.predict(under(STATE, inputs), inputs["target"], under(KEPT, inputs))
    outputs = {"before": answer.before.softmax(1), "after": answer.after.softmax(1)}
    if answer.unknown_before is not None and answer.unknown is not None:
        outputs |= {"unknown_before": answer.unknown_before.sigmoid(), "unknown": answer.unknown.sigmoid()}
    optional = {"influence": answer.influence, "maps": answer.maps, "summaries": answer.summaries}
    outputs |= {KEPT + name: value for name, value in (answer.kept or {}).items()}
    return outputs | {name: value for name, value in optional.items() if value is not None}


def reconsider_outputs(model: Ensemble, inputs: Tensors) -> Tensors:
    after, unknown, map_gains = model.reconsider(under(STATE, inputs), inputs["summaries"])
    return {"after": after.softmax(1), "unknown": unknown.sigmoid(), "map_gains": map_gains}


def graph_sources(model: Ensemble) -> dict[str, GraphSource]:
    """The function behind each graph, by file name, in the order in which the graphs run."""
    both = {
        ADAPT_FILE: GraphSource(adapt_outputs, ("support", "labels")),
        PREDICT_FILE: GraphSource(predict_outputs, ("target", STATE)),
    }
    second_look = {RECONSIDER_FILE: GraphSource(reconsider_outputs, ("summaries", STATE))}
    recall = {RECALL_FILE: GraphSource(predict_outputs, ("target", STATE, KEPT))}
    return both | (second_look if model.outputs.second_look else {}) | (recall if model.outputs.recall else {})


def example_task(
    model: Ensemble, shots: Sequence[int], targets: int, seed: int = 0, shape: tuple[int, ...] = ()
) -> Tensors:
    """Graph inputs, as noisy copies of one random pattern for each class. `shots` is overruled where it is fixed."""
    ways = model.accepts.ways or len(shots)
    counts = [model.accepts.shots or shots[number % len(shots)] for number in range(ways)]
    random, shape = torch.Generator().manual_seed(seed), shape or model.layout.input_shape
    patterns = torch.randn(ways, *shape, generator=random)

    def images(labels: Tensor) -> Tensor:
        noisy = patterns[labels] + torch.randn(len(labels), *shape, generator=random)
        return (GREY + CONTRAST * noisy).clamp(0, 255).byte() if model.layout.has_pixels else noisy

    labels = torch.arange(ways).repeat_interleave(torch.tensor(counts))
    target = images(torch.randint(ways, (targets,), generator=random))
    return {"support": images(labels), "labels": torch.eye(ways)[labels], "target": target}


def export_graphs(model: Ensemble) -> dict[str, onnx.ModelProto]:
    """The traced graphs, by file name."""
    weights, graphs = {WEIGHTS + name: weight for name, weight in model.weights().items()}, {}
    foreign, shape = _foreign_reader(weights)
    task, other = example_task(model, *TRACED, shape=shape) | weights | foreign, example_task(model, *UNLIKE) | weights
    earlier = None
    for file, (function, reads) in graph_sources(model).items():
        if earlier:
            with torch.no_grad():
                task, other = task | earlier.run(task), other | earlier.run(other)
        inputs = {name: tensor for name, tensor in task.items() if name.startswith((*reads, WEIGHTS))}
        # Whichever axes differ between two tasks stay free in the graphs.
        free_axes = {
            name: [axis for axis, size in enumerate(tensor.shape) if size != other[name].shape[axis]]
            for name, tensor in inputs.items()
        }
        earlier = _WithWeights(model, function)
        graphs[file] = trace(earlier.run, inputs, free_axes)
    return graphs


def _foreign_reader(weights: Tensors) -> tuple[Tensors, tuple[int, ...]]:
    """Weights for the set head to read another encoder with, and the shape of its features. Other heads have none."""
    if (embeddings := weights.get(f"{WEIGHTS}{READER}embeddings")) is None:
        return {}, ()
    views, width, rank = weights[f"{WEIGHTS}{READER}nuisance"].shape
    widths = [width + FOREIGN_EXCESS] * (views + FOREIGN_EXCESS)
    neutral = neutral_reader(widths, embeddings.shape[1], rank + FOREIGN_EXCESS)
    foreign = {name: torch.from_numpy(neutral[name.rpartition(".")[2]]) for name in weights if READER in name}
    return foreign, (sum(widths),)


class _WithWeights(nn.Module):
    """Runs a function of the model on weights from its inputs, so that the graphs hold no copy of them."""

    def __init__(self, model: Ensemble, function: Callable[[Ensemble, Tensors], Tensors]) -> None:
        super().__init__()
        self.model = model
        self.function = function
        attributes = {id(weight): key for key, weight in self.state_dict(keep_vars=True).items()}
        self.input_names = {attributes[id(weight)]: WEIGHTS + name for name, weight in model.weights().items()}

    def forward(self, inputs: Tensors) -> Tensors:
        return self.function(self.model, inputs)

    def run(self, inputs: Tensors) -> Tensors:
        return torch.func.functional_call(
            self, {key: inputs[name] for key, name in self.input_names.items()}, (inputs,)
        )
