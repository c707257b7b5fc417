"""The model that a run yields: one learner, or the mean logits of several epochs, as in MAML++ and SCA."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from handful_training.model.learner import Learner
from handful_training.model.weights import stored_weights
from handful_training.parts.component import Tensors
from handful_training.parts.state import DOUBT, under
from handful_training.parts.task import PileRevision, Prediction


class Ensemble(nn.Module):
    """The first member's tensors keep their own names, so that any bundle can start a new run."""

    def __init__(self, members: Sequence[Learner]) -> None:
        super().__init__()
        self.registered = nn.ModuleList(members)
        self.members = {f"member{number}." if number else "": member for number, member in enumerate(members)}
        self.accepts, self.outputs, self.layout = members[0].accepts, members[0].outputs, members[0].layout
        self.head_kind: str = members[0].backbone.head_kind

    def weights(self) -> Tensors:
        """The parameters and buffers themselves, by stored name."""
        return {
            prefix + name: weight
            for prefix, member in self.members.items()
            for name, weight in stored_weights(member).items()
        }

    def adapt(self, support: Tensor, labels: Tensor) -> Tensors:
        state = {
            prefix + name: value
            for prefix, member in self.members.items()
            for name, value in member.adapt(support, labels).items()
        }
        if self.outputs.doubt:
            state[DOUBT] = _mean([state[prefix + DOUBT] for prefix in self.members])
        return state

    def predict(self, state: Tensors, target: Tensor, kept: Tensors | None = None) -> Prediction:
        predictions = {
            prefix: member.predict(under(prefix, state), target, kept and under(prefix, kept))
            for prefix, member in self.members.items()
        }
        parts = {name: [getattr(each, name) for each in predictions.values()] for name in Prediction._fields[:-1]}
        means: dict[str, Any] = {name: None if each[0] is None else _mean(each) for name, each in parts.items()}
        kept = {
            prefix + name: value for prefix, each in predictions.items() for name, value in (each.kept or {}).items()
        }
        return Prediction(**means, kept=kept or None)

    def reconsider(self, state: Tensors, summaries: Tensor) -> PileRevision:
        (member,) = self.members.values()  # Summaries cannot be averaged.
        return member.reconsider(state, summaries)


def _mean(tensors: Sequence[Tensor]) -> Tensor:
    return tensors[0] if len(tensors) == 1 else torch.stack(list(tensors)).mean(0)
