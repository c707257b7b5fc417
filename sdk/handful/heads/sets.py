"""A head that reads features through their similarities, and so takes any outputs."""

from copy import copy
from typing import Self

import numpy as np

from handful.core.errors import LimitError
from handful.core.records import TrunkOutput
from handful.heads.kernel import KernelHead
from handful.heads.views import READER, SHORT_REACH, neutral_reader, view_columns
from handful.onnx.graph import place

MOST_VIEWS, MOST_COLUMNS = 40, 1 << 14


class SetHead(KernelHead):
    _is_foreign = False

    def reading(self, outputs: tuple[TrunkOutput, ...], *, is_own_network: bool) -> Self:
        widths, own = [output.width for output in outputs], self.reader_weights
        if is_own_network:
            width = own["columns"].shape[1]
            views = [output for output in self.outputs for _ in range(0, output.width, width)]
            reader = {name: values[[view in outputs for view in views]] for name, values in own.items()}
            reader["columns"] = view_columns(widths, width)[0]
        elif len(widths) > MOST_VIEWS or sum(widths) > MOST_COLUMNS or len(view_columns(widths)[0]) > MOST_VIEWS:
            raise LimitError(
                f"the features have {len(widths):,} outputs and {sum(widths):,} columns, and the model reads up to"
                f" {MOST_VIEWS} outputs of like widths and {MOST_COLUMNS:,} columns: give fewer"
            )
        else:
            reader = neutral_reader(widths, own["embeddings"].shape[1])
        head = copy(self)
        head.outputs, head._is_foreign = outputs, not is_own_network
        changed = {READER + name: values for name, values in reader.items()} | ({} if is_own_network else SHORT_REACH)
        head.host_weights = self.host_weights | changed
        head.weights = self.weights | {f"weights.{name}": place(each, self.device) for name, each in changed.items()}
        return head

    @property
    def reader_weights(self) -> dict[str, np.ndarray]:
        return {name.removeprefix(READER): each for name, each in self.host_weights.items() if name.startswith(READER)}

    def channel_scales(self, features: np.ndarray) -> np.ndarray:
        reader = self.reader_weights
        scales = np.bincount(reader["columns"].ravel(), reader["scale"].ravel()).astype(np.float32)
        return scales / (np.sqrt(features.var(0).mean() / 2) or 1) if self._is_foreign else scales
