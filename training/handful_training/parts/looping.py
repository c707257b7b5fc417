"""A loop over images that stays a loop in the exported graph, so that one image's working memory serves them all."""

from collections.abc import Callable, Sequence

from torch import Tensor
from torch._higher_order_ops.scan import scan_op


def for_each(
    function: Callable[..., Sequence[Tensor]], batches: Sequence[Tensor], shared: Sequence[Tensor]
) -> list[Tensor]:
    """Each answer of `function(*rows, *shared)`, stacked, for the batches' rows. It may read no other tensor."""
    _, *stacked = scan_op(
        lambda unused, *tensors: [unused.clone(), *function(*tensors)],
        [batches[0].new_zeros(1)],
        list(batches),
        tuple(shared),
    )
    return stacked
