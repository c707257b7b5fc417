"""Linear layers in int8: weights rounded once, and activations rounded to the range that they have in each run."""

from functools import cache, partial

import numpy as np
from onnx import TensorProto

from handful.bundle.int8.editor import Editor, Operand, attribute
from handful.bundle.int8.linear import Linear, linears

MOST_WEIGHT, MOST_IN_A_PAIR = 127, 128
"""Without VNNI, an x86 CPU adds the products of two neighbouring bytes in 16 bits, which hold 255 * 128."""
LEAST_PEAK = np.float32(1e-10)
"""Keeps a step above zero."""
GELU_STEP, GELU_ZERO = np.float32(1 / 217), np.uint8(38)
"""These cover the range from a GELU's least value, -0.17, to 1."""


def split_gemms(graph: Editor) -> None:
    """A linear layer that was written as one node becomes a product and a sum, like the others."""
    for gemm in graph.nodes("Gemm"):
        inputs, weight, *bias = filter(None, gemm.input)
        is_plain = attribute(gemm, "alpha", 1) == attribute(gemm, "beta", 1) == 1 and not attribute(gemm, "transA")
        if is_plain and weight in graph.constants:
            matrix = graph.constants[weight].T if attribute(gemm, "transB") else weight
            product = graph.add("MatMul", inputs, matrix, output="" if bias else gemm.output[0])
            if bias:
                graph.add("Add", product, *bias, output=gemm.output[0])


def quantize_linears(graph: Editor) -> None:
    bytes_of = cache(partial(to_bytes, graph))
    for layer in linears(graph).values():
        steps = weight_steps(layer.weight, error=0.5)
        weight = np.rint(layer.weight / steps).astype(np.int8)
        inputs, step, zero = _tokens_to_bytes(graph, layer) or bytes_of(layer.input)
        integer_product(graph, (inputs, weight, zero), (step, steps), output=layer.product.output[0])


def _tokens_to_bytes(graph: Editor, layer: Linear) -> tuple[Operand, Operand, Operand] | None:
    """A GELU divided by each token's peak has a known range, so dividing and rounding are one step."""
    if not layer.rescaling:
        return None
    hidden, peaks = graph.makers(layer.input, "Div")[0].input
    chain = graph.makers(peaks, "Max", "ReduceMax", "Gelu", shared=True)
    if not chain or chain[-1].output[0] != hidden or graph.shapes[peaks][:-1] != graph.shapes[hidden][:-1]:
        return None
    if not np.array_equal(graph.constants.get(chain[0].input[-1], 0), 1):
        return None
    rows = graph.add("Reshape", hidden, np.array([-1, len(layer.weight)]))
    steps = graph.add("Reshape", graph.add("Mul", peaks, GELU_STEP), np.array([-1]))
    zeros = graph.add("Expand", GELU_ZERO, graph.add("Shape", steps))
    rounded = graph.add("QuantizeLinear", rows, steps, zeros, axis=0)
    return graph.add("Reshape", rounded, graph.add("Shape", hidden)), GELU_STEP, GELU_ZERO


def weight_steps(weight: np.ndarray, error: float) -> np.ndarray:
    """For each column, the finest step that cannot overflow when rounding moves a weight by up to `error` steps."""
    pairs = weight[:-1:2] + weight[1::2]
    peaks = np.maximum(np.abs(weight).max(0), np.abs(pairs).max(0, initial=0))
    return np.maximum(peaks, LEAST_PEAK) / np.float32(MOST_IN_A_PAIR - 2 * error)


def to_bytes(graph: Editor, values: str) -> list[str]:
    """The unsigned bytes, their step, and the byte that stands for zero."""
    return graph.add_several("DynamicQuantizeLinear", (values,), [""] * 3)


def integer_product(
    graph: Editor, operands: tuple[Operand, ...], steps: tuple[Operand, Operand], output: str = ""
) -> str:
    """Of unsigned bytes, signed bytes, and the zero of the first. ONNX Runtime runs it and a bias as one node."""
    sums = graph.add("Cast", graph.add("MatMulInteger", *operands), to=TensorProto.FLOAT)
    return graph.add("Mul", sums, graph.add("Mul", *steps), output=output)
