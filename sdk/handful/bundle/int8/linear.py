"""Finds a graph's linear layers."""

from dataclasses import dataclass

import numpy as np
from onnx import NodeProto

from handful.bundle.int8.editor import Editor, floored


@dataclass(frozen=True)
class Linear:
    """A product by a constant matrix [inputs, outputs], and the sum with its bias if it has one."""

    graph: Editor
    product: NodeProto
    rescaling: NodeProto | None
    """In `(x / peaks) @ weight * peaks`, the last step. Training writes that for networks with outlying tokens."""
    addition: NodeProto | None

    @property
    def input(self) -> str:
        return self.product.input[0]

    @property
    def output(self) -> str:
        return (self.addition or self.rescaling or self.product).output[0]

    @property
    def is_affine(self) -> bool:
        """Whether it is just `input @ weight + bias`."""
        return self.addition is not None and self.rescaling is None

    @property
    def weight(self) -> np.ndarray:
        return self.graph.constants[self.product.input[1]]

    @property
    def bias(self) -> np.ndarray:
        return self.graph.constants[self.addition.input[1]] if self.addition else np.zeros_like(self.weight[0])

    def update(self, weight: np.ndarray, bias: np.ndarray) -> None:
        """The old constants stay as they are, since another layer may share them."""
        self.product.input[1] = self.graph.named(weight.astype(np.float32, copy=False))
        if self.addition:
            self.addition.input[1] = self.graph.named(bias.astype(np.float32, copy=False))


def linear_at(graph: Editor, product: NodeProto) -> Linear | None:
    weight = graph.constants.get(product.input[1]) if product.op_type == "MatMul" else None
    if weight is None or weight.ndim != 2 or weight.dtype != np.float32:
        return None
    rescaling, division = graph.sole_reader(product.output[0], "Mul"), graph.makers(product.input[0], "Div")
    peaks = division[0].input[1] if division else ""
    if rescaling and not (rescaling.input[1] == peaks and graph.shapes[peaks][-1:] == (1,)):
        rescaling = None
    addition = graph.sole_reader((rescaling or product).output[0], "Add")
    if addition and np.shape(graph.constants.get(addition.input[1], 0)) != weight.shape[1:]:
        addition = None
    return Linear(graph, product, rescaling, addition)


def linears(graph: Editor) -> dict[str, Linear]:
    """By the names of their outputs."""
    found = (linear_at(graph, product) for product in graph.nodes("MatMul"))
    return {linear.output: linear for linear in found if linear}


def lengths(matrix: np.ndarray, axis: int) -> np.ndarray:
    return floored(np.linalg.norm(matrix, axis=axis))
