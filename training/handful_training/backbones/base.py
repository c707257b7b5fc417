"""The network that classifies, and whose weights adapt."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Generic, TypeVar

from torch import Tensor, nn

from handful_training.parts.component import Component, Layout, Section, Shapes, Tensors
from handful_training.parts.modulation import Film, Modulation
from handful_training.parts.task import AnomalyOutputs, PileRevision, cross_entropy

Context = TypeVar("Context")
"""A named tuple of tensors: what a backbone keeps of the support besides its weights. No step changes it."""
Batch = TypeVar("Batch")
"""A set of images, prepared for repeated passes."""


class BackboneSection(Section):
    @abstractmethod
    def build(self, layout: Layout, steps: int, /) -> "Backbone":
        """`steps` is how many values the `step` of its `forward` may take."""


class Backbone(Component, Generic[Context, Batch]):
    """A task passes through `standardise`, `encode`, `start` (support only), `prepare`, and `forward` for each step.

    `weights` are the tensors that the steps move. The attributes say what other parts may ask of this one.
    """

    context_type: type[Context]
    independent_targets = True
    """False where an image's logits depend on the rest of its batch."""
    gives_doubt = False
    takes_steps = True
    """False where it has no weights for support steps to move."""
    head_kind = "traced"
    """Which of the SDK's heads serves it."""
    gives_maps = False
    """Whether it implements `anomalies` and `reconsider`. Such a backbone also takes a support of one class."""
    targets_per_pass = 512
    most_examples: int | None = None
    views = 1
    """How many views of equal width a row of features holds."""
    film_shape = (0, 0)
    """The blocks that a `Film` may scale and shift, and their width."""
    tunable_settings = 0
    """How many settings a `Tuning` may shift."""
    evidence_size = 0
    """The width of a batch's `evidence` on each image and class."""
    description_size = 0
    """The width of what `describe` returns."""

    def __init__(self, initial: Tensors) -> None:
        super().__init__()
        self.initial = nn.ParameterDict(list(initial.items()))

    @property
    def adapted(self) -> Shapes:
        """The name and shape of each of the `weights`."""
        return {name: tuple(weight.shape) for name, weight in self.initial.items()}

    @property
    def gated(self) -> Shapes:
        """The name and shape of each meta-learned weight that a modulator's gates multiply."""
        return self.adapted

    def calibrate(self, classes: Iterable[Tensor]) -> None:
        """Take fixed statistics from the inputs of each training class, once, before a new learner's first update."""

    def standardise(self, inputs: Tensor) -> Tensor:
        """Apply those statistics. The modulator reads the result too."""
        return inputs

    def standard_layout(self, layout: Layout) -> Layout:
        """The layout with the input shape that `standardise` gives."""
        return layout

    def encode(self, inputs: Tensor) -> Tensor:
        """The layers that do not adapt. In training they see the support and the targets together."""
        return inputs

    def start(self, features: Tensor, labels: Tensor, modulation: Modulation) -> tuple[Tensors, Context]:
        """The weights before any step, and the context."""
        raise NotImplementedError

    def encode_with_noise(self, inputs: Tensor, noise: Tensor) -> Tensor:
        """`encode` in training, where `noise` is its share of the task's random numbers."""
        return self.encode(inputs)

    def start_with_noise(
        self, features: Tensor, labels: Tensor, modulation: Modulation, noise: Tensor
    ) -> tuple[Tensors, Context]:
        """`start` in training, with the same `noise`."""
        return self.start(features, labels, modulation)

    def auxiliary_loss(self, path: Sequence[Tensors], context: Context) -> Tensor | float:
        """Its own, weighted term of the outer loss, from the weights at the start and after each support step."""
        return 0.0

    def prepare(self, context: Context, features: Tensor) -> Batch:
        """Do once, for a set of images, the work that every step would otherwise repeat."""
        raise NotImplementedError

    def forward(self, weights: Tensors, context: Context, batch: Batch, step: int) -> Tensor:
        """Logits [n, N]. `step` picks the set of per-step batch norm."""
        raise NotImplementedError

    def support_loss(self, weights: Tensors, context: Context, batch: Batch, labels: Tensor, step: int) -> Tensor:
        """The loss that the support steps minimise."""
        return cross_entropy(self(weights, context, batch, step), labels)

    def new_classifier(self, classes: int) -> Tensors:
        """Random `weights` for any number of classes, where the backbone is an embedding under a plain classifier."""
        return {}

    def describe(self, weights: Tensors, context: Context, batch: Batch) -> Tensor:
        """One vector for each image, [n, description_size], for a critic's task embedding."""
        raise NotImplementedError

    def influence(self, batch: Batch) -> Tensor | None:
        """How much each support image counts for each image, [n, S], where the backbone can tell."""
        return None

    def anomalies(self, batch: Batch) -> AnomalyOutputs:
        raise NotImplementedError

    def reconsider(self, context: Context, summaries: Tensor) -> PileRevision:
        """Revise the answers for a whole pile, from the `summaries` that `anomalies` gave."""
        raise NotImplementedError

    def doubt(self, context: Context) -> Tensor | None:
        """Where `gives_doubt`: the logit [S] that each support image has a wrong label."""
        return None


class LayeredBackbone(Backbone[Film, Tensor]):
    """Layers whose meta-learned weights a modulator may gate, and whose blocks it may scale and shift."""

    context_type = Film
    fixed_ways = True

    def start(self, features: Tensor, labels: Tensor, modulation: Modulation) -> tuple[Tensors, Film]:
        return modulation.gated(dict(self.initial)), modulation.film

    def prepare(self, context: Film, features: Tensor) -> Tensor:
        return features
