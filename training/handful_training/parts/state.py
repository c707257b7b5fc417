"""What a learner makes of a support set, and the same as named tensors, in which it passes between the graphs."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from torch import Tensor

from handful_training.parts.component import Tensors

WEIGHTS, CONTEXT, SUMMARY, DOUBT = "adapted.", "context.", "summary", "doubt"


class Adaptation(NamedTuple):
    path: list[Tensors]
    """The weights at the start, and after each support step."""
    context: Any
    """Of the backbone's `context_type`."""
    summary: Tensor | None
    penalty: Tensor | float = 0.0


def to_state(adapted: Adaptation, doubt: Tensor | None) -> Tensors:
    named = _prefixed(WEIGHTS, adapted.path[-1]) | _prefixed(CONTEXT, adapted.context._asdict())
    named |= {SUMMARY: adapted.summary, DOUBT: None if doubt is None else doubt.sigmoid()}
    return {name: value for name, value in named.items() if value is not None}


def from_state(state: Tensors, context_type: Callable[..., Any]) -> Adaptation:
    return Adaptation([under(WEIGHTS, state)], context_type(**under(CONTEXT, state)), state.get(SUMMARY))


def under(prefix: str, tensors: Tensors) -> Tensors:
    """Those whose names have the prefix, without it."""
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}


def _prefixed(prefix: str, tensors: Mapping[str, Tensor | None]) -> dict[str, Tensor | None]:
    return {prefix + name: value for name, value in tensors.items()}
