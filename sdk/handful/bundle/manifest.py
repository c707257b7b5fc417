"""`manifest.json`: what a bundle is, which tasks it accepts and where it came from."""

from typing import Any, Literal

from pydantic import Field

from handful.core.records import Record, TrunkOutput

FORMAT_VERSION = 2

MANIFEST_FILE = "manifest.json"
CARD_FILE = "README.md"
WEIGHTS_FILE = "weights.safetensors"
EMBED_FILE = "embed.onnx"
ADAPT_FILE = "adapt.onnx"
PREDICT_FILE = "predict.onnx"
RECALL_FILE = "recall.onnx"
RECONSIDER_FILE = "reconsider.onnx"


class Preprocessing(Record):
    """The whole frame is resized to `size` x `size` RGB bytes. The graphs do the rest."""

    size: int = Field(gt=0, le=2048)


class TrunkSource(Record):
    """Pretrained weights on the Hugging Face hub, which first use joins to the weightless `embed` graph."""

    repository: str
    revision: str
    filename: str
    sha256: str
    licence: str
    tensors: str = ""
    """If given, only the tensors with this prefix are used, and `sha256` is that of the file they would make."""


class Trunk(Record):
    """The frozen network. Without a `source`, the `embed` graph holds its own weights."""

    source: TrunkSource | None = None
    precision: Literal["float32", "int8"] = "float32"
    outputs: tuple[TrunkOutput, ...] = ()
    """In the order of their columns. Without any, `migration.named_outputs` names them."""
    joined: tuple[TrunkSource, ...] = ()
    """The weights of further networks that read the same pixels."""
    long_frames: bool = False
    """Whether the graph also takes the long shapes of `decoder.decode`."""

    @property
    def sources(self) -> tuple[TrunkSource, ...]:
        return (self.source, *self.joined) if self.source else ()


class Accepts(Record):
    """The tasks that a bundle can take. `None` means any number."""

    ways: int | None = None
    shots: int | None = None
    independent_targets: bool = True
    """False where batch norm reads all targets, so that `transductive=False` cannot be honoured."""
    targets_per_pass: int = Field(default=512, gt=0)
    """A larger pile is dealt into passes of at most this many, which keeps time and memory linear."""
    most_examples: int | None = None
    """Where each example takes much memory."""


class Condensing(Record):
    """Examples of one class that are averaged before the `adapt` graph. Distances are mean squares over channels."""

    scale: str = "backbone.scale"
    """The weight that features are multiplied by, for distances. The set head has its own."""
    copy_distance: float = Field(default=0.5, ge=0)
    copy_share: float = Field(default=0.4, ge=0)
    """A near-copy lies within `copy_distance`, and within this share of the distance to any other class's mean."""
    most_examples: int = Field(default=1500, gt=0)
    """A larger support is clustered into this many, or into its classes if they are more."""


class Outputs(Record):
    critic: bool
    unknown: bool
    doubt: bool
    one_class: bool = False
    """Whether the head's own `unknown` holds for a support of one class."""
    maps: bool = False
    second_look: bool = False
    """Whether the `reconsider` graph revises the answers, from the `summaries` that `predict` gives of a pile."""
    recall: bool = False
    """Whether the `recall` graph answers new images from what the critic kept of a pile."""


class HeadRecord(Record):
    kind: str
    """One of `heads.KINDS`."""
    reads: tuple[str, ...] = ()
    """The names of the trunk's outputs that it reads, in order. Without any, it reads them all."""


class Manifest(Record):
    format_version: int = FORMAT_VERSION
    name: str
    method: str
    description: str
    preprocessing: Preprocessing
    trunk: Trunk | None
    head: HeadRecord
    accepts: Accepts
    outputs: Outputs
    condensing: Condensing | None = None
    files: dict[str, str]
    """The SHA-256 of each other file in the bundle."""
    config: dict[str, Any]
    data: dict[str, Any]
    scores: dict[str, Any]
