"""A head that is the bundle's `adapt` and `predict` graphs, as they were traced from any learner in training."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from handful.bundle import Bundle
from handful.bundle.manifest import ADAPT_FILE, PREDICT_FILE, WEIGHTS_FILE
from handful.core.errors import ModelError
from handful.core.records import TrunkOutput
from handful.core.settings import Settings
from handful.core.threads import Watch
from handful.heads.base import Adapted, Fit, Head
from handful.heads.condensing import Groups, condense
from handful.heads.nearest import Likeness, heaviest
from handful.heads.scores import Scores
from handful.onnx.device import Device
from handful.onnx.edits import GraphEdit, edited_graph, pruned
from handful.onnx.graph import Graph, Tensor, place

if TYPE_CHECKING:
    from onnx import ModelProto

INFLUENCE = "influence"
KEPT = "kept."
CRITIC_OUTPUTS = ("after", "unknown")


@dataclass(frozen=True, eq=False)
class TracedState:
    tensors: dict[str, Tensor]
    """They stay on the device."""
    groups: Groups
    """Which support rows make each example that the graph saw."""
    likeness: Likeness | None
    """For a graph that does not say how much each example weighs."""


class TracedHead(Head):
    def __init__(self, bundle: Bundle, device: Device, settings: Settings, outputs: tuple[TrunkOutput, ...]) -> None:
        super().__init__(bundle, device, settings, outputs)
        self._graphs: dict[tuple[object, ...], Graph] = {}
        self.adapt_graph(examples=1)
        predict = self.predict_graph(critic=True, examples=1, targets=1, ways=1)
        self._state_names = [name for name in predict.input_shapes if name.startswith("state.")]
        self._gives_influence = INFLUENCE in predict.output_shapes
        try:
            self.host_weights = weights = load_file(bundle.folder / WEIGHTS_FILE)
        except SafetensorError as error:
            raise ModelError(f"{bundle.folder / WEIGHTS_FILE} cannot be loaded: {error}") from error
        self.weights = {f"weights.{name}": place(array, device) for name, array in weights.items()}

    def fit(self, features: np.ndarray, class_numbers: Sequence[int], digests: list[bytes], watch: Watch) -> Fit:
        groups = Groups.of_single_rows(len(features))
        if rule := self.manifest.condensing:
            groups = condense(features, class_numbers, digests, self.channel_scales(features), rule, watch)
        examples = groups.means(features)
        labels = np.eye(max(class_numbers) + 1, dtype=np.float32)[np.asarray(class_numbers)[groups.faces]]
        inputs = {"support": examples, "labels": labels, **self.weights}
        outputs = self.adapt_graph(len(examples)).run(inputs, self._state_names, watch)
        tensors = {name: outputs[name] for name in self._state_names}
        likeness = None if self._gives_influence else Likeness(examples)
        return Fit(
            TracedState(tensors, groups, likeness),
            sum(tensor.tensor_size_in_bytes() for tensor in tensors.values()) + (likeness.nbytes if likeness else 0),
            outputs["doubt"].numpy()[groups.of_row] if self.manifest.outputs.doubt else None,
        )

    def channel_scales(self, features: np.ndarray) -> np.ndarray:
        """They make the channels comparable, for condensing."""
        assert self.manifest.condensing
        if (name := self.manifest.condensing.scale) not in self.host_weights:
            raise ModelError(f"{self.bundle.folder / WEIGHTS_FILE} lacks the weight {name}: export the model again")
        return self.host_weights[name]

    def score(self, adapted: Adapted, features: np.ndarray, transductive: bool, watch: Watch) -> Scores:
        return self.scores_of(adapted, features, self.run(adapted, features, transductive, watch))

    def run(self, adapted: Adapted, features: np.ndarray, transductive: bool, watch: Watch) -> dict[str, np.ndarray]:
        state: TracedState = adapted.state
        graph = self.predict_graph(transductive, len(state.groups.faces), len(features), adapted.ways)
        outputs = graph.run({"target": features, **state.tensors, **self.weights}, watch=watch)
        return {name: tensor.numpy().copy() for name, tensor in outputs.items()}

    def scores_of(self, adapted: Adapted, features: np.ndarray, outputs: dict[str, np.ndarray]) -> Scores:
        state: TracedState = adapted.state
        nearest = heaviest(state.likeness(features) if state.likeness else outputs[INFLUENCE])
        before, unknown_before = outputs["before"], outputs.get("unknown_before")
        after, unknown = outputs.get("after", before), outputs.get("unknown", unknown_before)
        return Scores(before, after, unknown_before, unknown, state.groups.named(nearest))

    def as_onnx(self, adapted: Adapted) -> tuple["ModelProto", dict[str, np.ndarray]]:
        import onnx

        constants = {name: tensor.numpy() for name, tensor in (adapted.state.tensors | self.weights).items()}
        return onnx.load(self.bundle.folder / PREDICT_FILE, load_external_data=False), constants

    def prepare(self) -> None:
        self.adapt_graph(self.settings.max_support_images)
        self.predict_graph(critic=False, examples=1, targets=1, ways=1)

    def adapt_graph(self, examples: int) -> Graph:
        return self.graph(ADAPT_FILE)

    def predict_graph(self, critic: bool, examples: int, targets: int, ways: int) -> Graph:
        return self.graph(PREDICT_FILE, self.critic_edits(critic))

    def critic_edits(self, critic: bool) -> list[GraphEdit]:
        return [without_critic] if self.manifest.outputs.critic and not critic else []

    def graph(self, file: str, edits: Sequence[GraphEdit] = (), small_only: bool = False) -> Graph:
        """Opened at its first use. Two threads may both open it, which is harmless."""
        if (key := (file, small_only, *edits)) not in self._graphs:
            path = self.bundle.folder / file
            self._graphs[key] = Graph(
                edited_graph(path, list(edits), self.settings.cache),
                self.device,
                threads=self.settings.threads,
                fixed_shapes=False,
                small_only=small_only,
                name=str(path),
            )
        return self._graphs[key]


def without_critic(predict: "ModelProto") -> "ModelProto":
    """ONNX Runtime runs every node, whichever outputs are asked for."""
    names = [output.name for output in predict.graph.output]
    return pruned(predict, [name for name in names if name not in CRITIC_OUTPUTS and not name.startswith(KEPT)])
