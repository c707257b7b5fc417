"""What a learner makes of a support set, and the same as named tensors, in which it passes between the graphs."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from torch import Tensor

from handful_training.parts.component import Tensors

ADAPTED, CONTEXT, TASK_EMBEDDING, DOUBT = "adapted.", "context.", "summary", "doubt"


class Adaptation(NamedTuple):
    path: list[Tensors]
    """The weights at the start, and after each support step."""
    context: Any
    """An instance of the backbone's `context_type`."""
    task_embedding: Tensor | None
    auxiliary_loss: Tensor | float = 0.0


def to_state(adapted: Adaptation, doubt: Tensor | None) -> Tensors:
    named = _prefixed(ADAPTED, adapted.path[-1]) | _prefixed(CONTEXT, adapted.context._asdict())
    named |= {TASK_EMBEDDING: adapted.task_embedding, DOUBT: None if doubt is None else doubt.sigmoid()}
    return {name: value for name, value in named.items() if value is not None}


def from_state(state: Tensors, context_type: Callable[..., Any]) -> Adaptation:
    return Adaptation([under(ADAPTED, state)], context_type(**under(CONTEXT, state)), state.get(TASK_EMBEDDING))


def under(prefix: str, tensors: Tensors) -> Tensors:
    """Those whose names have the prefix, without it."""
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}


def _prefixed(prefix: str, tensors: Mapping[str, Tensor | None]) -> dict[str, Tensor | None]:
    return {prefix + name: value for name, value in tensors.items()}
