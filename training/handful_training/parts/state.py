"""What a learner makes of a support set, and the same as named tensors, in which it passes between the graphs."""

from collections.abc import Mapping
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
    named = flattened(ADAPTED, adapted.path[-1]) | flattened(CONTEXT, adapted.context._asdict())
    return named | flattened(
        "", {TASK_EMBEDDING: adapted.task_embedding, DOUBT: None if doubt is None else doubt.sigmoid()}
    )


def from_state(state: Tensors, context_type: Any) -> Adaptation:
    return Adaptation([under(ADAPTED, state)], rebuilt(context_type, under(CONTEXT, state)), state.get(TASK_EMBEDDING))


def flattened(prefix: str, parts: Mapping[str, Any]) -> Tensors:
    """The tensors by name. Those inside a named tuple get dotted names."""
    tensors = {}
    for name, part in parts.items():
        if isinstance(part, Tensor):
            tensors[prefix + name] = part
        elif part is not None:
            tensors |= flattened(f"{prefix}{name}.", part._asdict())
    return tensors


def rebuilt(kind: Any, tensors: Tensors) -> Any:
    """The named tuple that `flattened` took apart."""
    inner = {name: kind.__annotations__[name] for name in kind._fields if under(f"{name}.", tensors)}
    own = {name: tensor for name, tensor in tensors.items() if name in kind._fields}
    return kind(**own, **{name: rebuilt(each, under(f"{name}.", tensors)) for name, each in inner.items()})


def under(prefix: str, tensors: Tensors) -> Tensors:
    """Those whose names have the prefix, without it."""
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}
