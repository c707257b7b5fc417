"""A record's network, read at several depths and pooled in several ways.

No one pooling suits every domain: the last class token tells breeds apart, the middle of the frame tells blood cells
apart, and early blocks keep the colour and grain that later ones drop. The trunk offers them all as views, and the
model learns which to trust in each task.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import onnx
import torch
from pydantic import AfterValidator
from torch import nn

from handful.bundle.manifest import Trunk
from handful.bundle.trunk import weight_prefix
from handful.core.records import PLAIN_OUTPUTS, TrunkOutput
from handful_training.onnx_graph import export
from handful_training.trunks.base import TrunkSection
from handful_training.trunks.merging import learned_weights
from handful_training.trunks.records import DINOV2_SMALL, RECORDS, TrunkRecord
from handful_training.trunks.transformer import Weights
from handful_training.trunks.view_networks import LEARNED, JoinedViews, Views

OPSET = 20
"""The first with a GELU operator."""


def _has_record(name: str) -> str:
    if name not in RECORDS:
        raise ValueError(f'choose from {", ".join(RECORDS)}, or set trunk.kind = "hub" for any other')
    return name


Repository = Annotated[str, AfterValidator(_has_record)]


class _ViewsSection(TrunkSection):
    plain: bool = False
    """Whether the outputs end with colour histograms and a deep image's level."""
    merging: bool = False
    """Whether the later blocks of DINOv2-S and SigLIP 2 read fewer tokens, to save time."""

    @property
    def records(self) -> list[TrunkRecord]:
        raise NotImplementedError

    @property
    def outputs(self) -> tuple[TrunkOutput, ...]:
        first, *others = self.records
        further = [
            output.model_copy(update={"name": f"{record.source.repository.rpartition('/')[2]}.{output.name}"})
            for record in others
            for output in record.outputs
        ]
        return (*first.outputs, *further, *(PLAIN_OUTPUTS if self.plain else ()))

    def write(self, size: int, path: Path) -> Trunk:
        networks, own = [Views(record, size, self.merging) for record in self.records], {}
        if self.merging and DINOV2_SMALL in self.records:
            prefix = weight_prefix(self.records.index(DINOV2_SMALL)) + LEARNED
            own = {prefix + name: values for name, values in learned_weights().items()}
        write_weightless(JoinedViews(networks, size, self.plain), self.records, size, path, own=own)
        first, *joined = (record.source for record in self.records)
        return Trunk(source=first, joined=tuple(joined), precision=self.precision, outputs=self.outputs)


class ViewsConfig(_ViewsSection):
    kind: Literal["views"] = "views"
    name: Repository
    joined: tuple[Repository, ...] = ()
    """Further networks, whose views follow the first one's."""

    @property
    def records(self) -> list[TrunkRecord]:
        return [RECORDS[name] for name in (self.name, *self.joined)]


class Dinov2ViewsConfig(_ViewsSection):
    """Short for the views of DINOv2-S."""

    kind: Literal["dinov2-views"] = "dinov2-views"
    name: ClassVar[str] = DINOV2_SMALL.source.repository

    @property
    def records(self) -> list[TrunkRecord]:
        return [DINOV2_SMALL]


def write_weightless(
    module: nn.Module,
    records: Sequence[TrunkRecord],
    size: int,
    path: Path,
    free_axes: int = 1,
    own: Weights | None = None,
) -> None:
    """The graph's further inputs are named after the hub's tensors that it reads. The pixels' first axes are free.

    It holds its `own` weights. They are traced as inputs, or the exporter would multiply them out.
    """
    weights = dict(own := own or {})
    for number, record in enumerate(records):
        weights |= {weight_prefix(number) + name: values for name, values in record.read_weights().items()}
    graph = export(
        module,
        kwargs={"pixels": torch.zeros(2, size, size, 3, dtype=torch.uint8), "weights": weights},
        input_names=["pixels", *weights],
        output_names=["features"],
        dynamic_shapes={
            "pixels": dict.fromkeys(range(free_axes), torch.export.Dim.DYNAMIC),
            "weights": dict.fromkeys(weights),
        },
        opset_version=OPSET,
    )
    for value in [value for value in graph.graph.input if value.name in own]:
        graph.graph.initializer.append(onnx.numpy_helper.from_array(own[value.name].numpy(), value.name))
        graph.graph.input.remove(value)
    onnx.save(graph, path)
