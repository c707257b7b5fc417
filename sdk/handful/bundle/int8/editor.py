"""An ONNX graph in a form that is easy to search and to change."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from copy import deepcopy
from graphlib import TopologicalSorter
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto, NodeProto, helper, numpy_helper, shape_inference

Operand = str | np.ndarray | np.generic
"""The name of a value, or a new constant."""

FLOOR = 0.05
SHAPE_VALUES = 8
"""A constant of up to this many values may be a shape, which shape inference has to read."""


class Channels(NamedTuple):
    """The statistics of each channel of a value, over tokens."""

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def peaks(self, origin: np.ndarray | float = 0) -> np.ndarray:
        return floored(np.maximum(self.high - origin, origin - self.low))


class Editor:
    """Nodes that no output needs are dropped after each rewrite, so a rewrite only has to add its own."""

    def __init__(self, model: ModelProto) -> None:
        self._numbers, self._ir_version = count(), model.ir_version
        self._opsets = {each.domain: each.version for each in model.opset_import}
        self.opset = self._opsets[""]
        self.constants = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
        # Copies, since any part of a model keeps all of it in memory.
        self._inputs = [deepcopy(value) for value in model.graph.input if value.name not in self.constants]
        self._outputs = deepcopy(list(model.graph.output))
        self._makers = {name: node for node in deepcopy(list(model.graph.node)) for name in node.output}
        self._tidy()
        self.shapes = _shapes(self.weightless()[0])
        """Those of the first graph's values, with 0 for a length that is not fixed."""
        self.channels: dict[str, Channels] = {}
        """Those of the first graph's values that have been measured."""

    def rewritten(self, *rewrites: Callable[["Editor"], None]) -> ModelProto:
        for rewrite in rewrites:
            rewrite(self)
            self._tidy()
        model = self._without_constants()
        for name, array in self.constants.items():
            model.graph.initializer.append(numpy_helper.from_array(array, name))
        return model

    def weightless(self) -> tuple[ModelProto, dict[str, np.ndarray]]:
        """A model that is cheap to copy, and the weights that it takes as inputs."""
        model, weights = self._without_constants(), {}
        for name, array in self.constants.items():
            if array.size <= SHAPE_VALUES:
                model.graph.initializer.append(numpy_helper.from_array(array, name))
            else:
                kind, weights[name] = helper.np_dtype_to_tensor_dtype(array.dtype), array
                model.graph.input.append(helper.make_tensor_value_info(name, kind, array.shape))
        return model, weights

    def nodes(self, operator: str) -> list[NodeProto]:
        return [node for node in self._nodes if node.op_type == operator]

    def readers(self, name: str) -> list[NodeProto]:
        """An output of the graph counts as read by a node without an operator."""
        return self._readers[name]

    def sole_reader(self, name: str, operator: str) -> NodeProto | None:
        readers = self.readers(name)
        return readers[0] if len(readers) == 1 and readers[0].op_type == operator else None

    def makers(self, name: str, *operators: str, shared: bool = False) -> list[NodeProto]:
        """The chain of those operators that leads to a value through first inputs, from the last backwards.

        It is empty if there is none or, unless it may be `shared`, if anything else reads from it.
        """
        chain = []
        for operator in operators:
            node = self._makers.get(name)
            if node is None or node.op_type != operator or not (shared or len(self.readers(name)) == 1):
                return []
            chain.append(node)
            name = node.input[0]
        return chain

    def add(self, operator: str, *operands: Operand, output: str = "", **attributes: Any) -> str:
        """A new node's output. One that takes the name of an `output` replaces the node that made it."""
        return self.add_several(operator, operands, [output], **attributes)[0]

    def add_several(
        self, operator: str, operands: tuple[Operand, ...], outputs: list[str], **attributes: Any
    ) -> list[str]:
        outputs = [name or self._new_name() for name in outputs]
        node = helper.make_node(operator, [self.named(each) for each in operands], outputs, **attributes)
        self._makers.update(dict.fromkeys(outputs, node))
        return outputs

    def named(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        self.constants[name := self._new_name()] = np.asarray(operand)
        return name

    def _without_constants(self) -> ModelProto:
        domains = {"", *(node.domain for node in self._nodes)}
        return helper.make_model(
            helper.make_graph(self._nodes, "embed", self._inputs, self._outputs),
            ir_version=self._ir_version,
            opset_imports=[helper.make_opsetid(*each) for each in self._opsets.items() if each[0] in domains],
        )

    def _new_name(self) -> str:
        return f"int8/{next(self._numbers)}"

    def _tidy(self) -> None:
        needs: dict[str, list[str]] = {}
        outputs = [output.name for output in self._outputs]
        waiting = outputs.copy()
        while waiting:
            if (name := waiting.pop()) not in needs:
                needs[name] = list(_reads(self._makers[name])) if name in self._makers else []
                waiting += needs[name]
        ordered = [self._makers[name] for name in TopologicalSorter(needs).static_order() if name in self._makers]
        self._nodes = list({id(node): node for node in ordered}.values())
        self.constants = {name: array for name, array in self.constants.items() if name in needs}
        self._readers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in (*self._nodes, NodeProto(input=outputs)):
            for name in _reads(node):
                self._readers[name].append(node)


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    return next((helper.get_attribute_value(each) for each in node.attribute if each.name == name), default)


def floored(sizes: np.ndarray) -> np.ndarray:
    """A channel that is all but dead must not get a huge gain."""
    return np.maximum(sizes, FLOOR * np.median(sizes) or 1)


def _reads(node: NodeProto) -> Iterator[str]:
    """A loop's body also reads values from around it."""
    yield from filter(None, node.input)
    for each in node.attribute:
        for inner in each.g.node:
            yield from _reads(inner)


def _shapes(model: ModelProto) -> dict[str, tuple[int, ...]]:
    graph = shape_inference.infer_shapes(model, data_prop=True).graph
    values = *graph.input, *graph.value_info, *graph.output
    return defaultdict(
        tuple, {value.name: tuple(axis.dim_value for axis in value.type.tensor_type.shape.dim) for value in values}
    )
