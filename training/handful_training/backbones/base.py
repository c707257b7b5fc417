"""The network that classifies, and whose weights adapt."""

from collections.abc import Iterable

from torch import Tensor, nn

from handful_training.parts.component import Component, Shapes, Tensors
from handful_training.parts.task import TaskTensors, cross_entropy


class Backbone(Component):
    """A task passes through `encode`, `start` (support only), `prepare`, and then `forward` once for each step.

    `weights` are the tensors that the inner steps move. `context` is whatever else the backbone keeps from the
    support, and stays fixed. `batch` is a set of images, prepared for repeated passes.
    """

    independent_targets = True
    """False where an image's logits depend on the rest of its batch."""
    gives_doubt = False
    targets_per_pass = 512
    block_widths: tuple[int, ...] = ()
    """The channels of each block that a modulator may scale and shift, by `scale<i>` and `shift<i>`."""
    description_size: int
    """The width of what `describe` returns."""

    def __init__(self, initial: Tensors) -> None:
        super().__init__()
        self.initial = nn.ParameterDict(list(initial.items()))

    @property
    def adapted(self) -> Shapes:
        """The name and shape of each of the `weights`."""
        return {name: tuple(weight.shape) for name, weight in self.initial.items()}

    def calibrate(self, classes: Iterable[Tensor]) -> None:
        """Take fixed statistics from the inputs of each training class, once, before a new learner's first update."""

    def encode(self, inputs: Tensor) -> Tensor:
        """The layers that do not adapt. In training they see the support and the targets together."""
        return inputs

    def start(self, features: Tensor, labels: Tensor, modulation: Tensors) -> tuple[Tensors, Tensors]:
        """The first weights and the context. A modulation that is named after a weight gates it."""
        weights = {
            name: weight * modulation[name] if name in modulation else weight for name, weight in self.initial.items()
        }
        return weights, {name: value for name, value in modulation.items() if name not in weights}

    def prepare(self, context: Tensors, features: Tensor) -> Tensors:
        """Work on a set of images that every step would repeat."""
        return {"features": features}

    def forward(self, weights: Tensors, context: Tensors, batch: Tensors, step: int) -> Tensor:
        """Logits [n, N]. `step` picks the set of per-step batch norm."""
        raise NotImplementedError

    def support_loss(self, weights: Tensors, context: Tensors, batch: Tensors, labels: Tensor, step: int) -> Tensor:
        """What the support steps descend."""
        return cross_entropy(self(weights, context, batch, step), labels)

    def describe(self, weights: Tensors, context: Tensors, batch: Tensors) -> Tensor:
        """One vector for each image, [n, description_size], for a critic's task embedding."""
        raise NotImplementedError

    def doubt(self, weights: Tensors, context: Tensors, batch: Tensors, labels: Tensor) -> Tensor:
        """Where `gives_doubt`: the logit [S] that each support image has a wrong label."""
        raise NotImplementedError

    def doubt_loss(self, doubt: Tensor, task: TaskTensors) -> Tensor:
        return nn.functional.binary_cross_entropy_with_logits(doubt, task.mislabelled.to(doubt.dtype))
