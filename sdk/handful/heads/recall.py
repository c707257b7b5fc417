"""The head of `default`, `fast` and `accurate`: a set head whose critic keeps what it learns of a pile."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from handful.bundle.manifest import RECALL_FILE
from handful.core.threads import Watch
from handful.features.rows import FeatureRow, HeldRow, stack
from handful.heads.base import Adapted
from handful.heads.pile import Pile
from handful.heads.scores import Scores
from handful.heads.sets import SetHead
from handful.heads.traced import KEPT, TracedState
from handful.onnx.graph import Tensor

if TYPE_CHECKING:
    from onnx import ModelProto

MOST_PAIRS = 1 << 16
"""Of a target and a class in one run, which bounds the memory."""


@dataclass(frozen=True, eq=False)
class StateWithPile(TracedState):
    """Its tensors include the critic's last fit."""

    pile: list[FeatureRow]
    answers: Scores
    """The pile's own, so that its images need no second pass."""


class RecallHead(SetHead):
    """The critic reads a sample of a large pile. The other targets are answered from its last fit, each by itself."""

    def pass_size(self, adapted: Adapted) -> int:
        return min(self.manifest.accepts.targets_per_pass, max(1, MOST_PAIRS // adapted.ways))

    def with_pile(self, adapted: Adapted, rows: Sequence[FeatureRow], watch: Watch) -> Adapted:
        pile, state = Pile(rows), adapted.state
        sample = pile.values(pile.ordered[: self.pass_size(adapted)])
        answers, kept = self._read(adapted, sample, watch)
        state = StateWithPile(state.tensors | kept, state.groups, None, [HeldRow(row, None) for row in sample], answers)
        size = sample.nbytes + sum(tensor.tensor_size_in_bytes() for tensor in kept.values())
        return replace(adapted, state=state, nbytes=adapted.nbytes + size)

    def scored_passes(
        self, adapted: Adapted, pile: Pile, transductive: bool, watch: Watch
    ) -> Iterator[tuple[list[int], Scores]]:
        kept = adapted.state.tensors
        earlier = adapted.state.pile if isinstance(adapted.state, StateWithPile) else []
        sample, filling, passes = pile.reading(earlier, self.pass_size(adapted), transductive)
        if sample:
            features = stack([*(pile.rows[place] for place in sample), *(earlier[number] for number in filling)])
            scores, kept = self._read(adapted, features, watch)
            yield sample, scores.at(np.arange(len(sample)))
        elif not earlier:
            yield from super().scored_passes(adapted, pile, False, watch)
            return
        for part in passes:
            features = pile.values(part)
            inputs = {"target": features, **adapted.state.tensors, **kept, **self.weights}
            outputs = self.graph(RECALL_FILE, small_only=len(part) == 1).run(inputs, watch=watch)
            yield part, self.scores_of(adapted, features, _on_host(outputs))
        if not sample:
            places, numbers = pile.shared_with(earlier)
            yield places, adapted.state.answers.at(numbers)

    def as_onnx(self, adapted: Adapted) -> tuple["ModelProto", dict[str, np.ndarray]]:
        import onnx

        graph, constants = super().as_onnx(adapted)
        if isinstance(adapted.state, StateWithPile):
            graph = onnx.load(self.bundle.folder / RECALL_FILE, load_external_data=False)
            swapped = {"before": "after", "after": "before", "unknown_before": "unknown", "unknown": "unknown_before"}
            for names in (names for node in graph.graph.node for names in (node.input, node.output)):
                names[:] = [swapped.get(name, name) for name in names]
        return graph, constants

    def _read(self, adapted: Adapted, features: np.ndarray, watch: Watch) -> tuple[Scores, dict[str, Tensor]]:
        """The critic's answers for these targets, and its last fit."""
        graph = self.predict_graph(True, len(adapted.state.groups.faces), len(features), adapted.ways)
        names = [name for name in graph.output_shapes if name.startswith(KEPT)]
        outputs = graph.run({"target": features, **adapted.state.tensors, **self.weights}, names, watch)
        return self.scores_of(adapted, features, _on_host(outputs)), {name: outputs[name] for name in names}


def _on_host(outputs: dict[str, Tensor]) -> dict[str, np.ndarray]:
    return {name: tensor.numpy().copy() for name, tensor in outputs.items() if not name.startswith(KEPT)}
