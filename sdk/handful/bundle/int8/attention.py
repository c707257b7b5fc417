"""Self-attention with both of its products in int8."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from onnx import NodeProto

from handful.bundle.int8.editor import Editor, attribute
from handful.bundle.int8.linear import Linear, lengths, linear_at, linears
from handful.bundle.int8.products import LEAST_PEAK, MOST_IN_A_PAIR, MOST_WEIGHT, integer_product, to_bytes

HEADS_FIRST, TOKENS_LAST = [0, 2, 1, 3], [0, 2, 3, 1]
PROBABILITY_STEP = np.float32(1 / 255)
MOST_TOKENS = 300
"""Among more tokens, most probabilities would round to zero, so they stay in floating point."""


class Heads(NamedTuple):
    """A linear layer, and the two steps between its tokens [n, tokens, width] and the heads."""

    layer: Linear
    reshape: NodeProto
    transpose: NodeProto

    def of(self, graph: Editor, tokens: str) -> str:
        heads = graph.add("Reshape", tokens, self.reshape.input[1])
        return graph.add("Transpose", heads, perm=attribute(self.transpose, "perm"))


class Attention(NamedTuple):
    query: Heads
    key: Heads
    value: Heads
    output: Heads
    scale: np.ndarray
    scored: NodeProto
    """What reads the scaled scores: the softmax, or the sum with the sizes of merged tokens before it."""
    softmax: NodeProto
    tokens: int


def balance_attention(graph: Editor) -> None:
    """Even out the channels that meet in a product, so that one int8 scale suits them all. This is exact."""
    for attention in _attentions(graph):
        query, key, value, output = (
            heads.layer for heads in (attention.query, attention.key, attention.value, attention.output)
        )
        if query.output not in graph.channels:
            continue
        queries, keys, values = (graph.channels[layer.output] for layer in (query, key, value))
        gain = np.sqrt(keys.peaks(keys.mean) / queries.peaks())
        query.update(query.weight * gain, query.bias * gain)
        key.update(key.weight / gain, (key.bias - keys.mean) / gain)  # The softmax ignores what all keys share.
        gain = np.sqrt(lengths(output.weight, 1) / values.peaks(values.mean))
        value.update(value.weight * gain, (value.bias - values.mean) * gain)
        output.update(output.weight / gain[:, None], output.bias + values.mean @ output.weight)


def quantize_attention(graph: Editor) -> None:
    for attention in _attentions(graph):
        queries, query_step, query_zero = to_bytes(graph, attention.query.layer.output)
        keys, key_step = _to_signed_bytes(graph, attention.key.layer.output, MOST_IN_A_PAIR // 2)
        operands = attention.query.of(graph, queries), attention.key.of(graph, keys), query_zero
        steps = query_step, graph.add("Mul", key_step, attention.scale)
        attention.scored.input[0] = integer_product(graph, operands, steps)
        if attention.tokens <= MOST_TOKENS:
            _quantize_mixing(graph, attention)


def _quantize_mixing(graph: Editor, attention: Attention) -> None:
    """Values are measured from their mean, so that the probability that rounding loses goes to the mean value."""
    values, output = attention.value.layer.output, attention.output
    mean = graph.add("MatMul", np.full((1, attention.tokens), 1 / attention.tokens, np.float32), values)
    # Two probabilities add up to 256 steps at most, so values may have all eight bits.
    centred, step = _to_signed_bytes(graph, graph.add("Sub", values, mean), MOST_WEIGHT)
    probabilities = graph.add("QuantizeLinear", attention.softmax.output[0], PROBABILITY_STEP, np.uint8(0))
    operands = probabilities, attention.value.of(graph, centred)
    output.transpose.input[0] = integer_product(graph, operands, (PROBABILITY_STEP, step))
    output.layer.product.input[0] = graph.add("Add", output.reshape.output[0], mean)


def _to_signed_bytes(graph: Editor, values: str, most: int) -> tuple[str, str]:
    """Integers from -most to most, and their step."""
    peak = graph.add("Max", graph.add("ReduceMax", graph.add("Abs", values), keepdims=0), LEAST_PEAK)
    step = graph.add("Div", peak, np.float32(most))
    return graph.add("QuantizeLinear", values, step, np.int8(0)), step


def _attentions(graph: Editor) -> Iterator[Attention]:
    layers = linears(graph)

    def split(name: str, order: list[int]) -> Heads | None:
        chain = graph.makers(name, "Transpose", "Reshape", "Add")
        if not (chain and (layer := layers.get(chain[-1].output[0])) and layer.is_affine):
            return None
        transpose, reshape, _ = chain
        before, after = graph.shapes[reshape.input[0]], graph.shapes[reshape.output[0]]
        splits_channels = len(before) == 3 and len(after) == 4 and before[1:] == (after[1], after[2] * after[3])
        is_known = splits_channels and before[1] and attribute(transpose, "perm") == order
        return Heads(layer, reshape, transpose) if is_known else None

    def merged(name: str) -> Heads | None:
        transpose = graph.sole_reader(name, "Transpose")
        reshape = transpose and graph.sole_reader(transpose.output[0], "Reshape")
        product = reshape and graph.sole_reader(reshape.output[0], "MatMul")
        if not (transpose and reshape and product and attribute(transpose, "perm") == HEADS_FIRST):
            return None
        layer = linear_at(graph, product)
        return Heads(layer, reshape, transpose) if layer and layer.is_affine else None

    for mixing in graph.nodes("MatMul"):
        chains = (graph.makers(mixing.input[0], "Softmax", *sizes, "Mul", "MatMul") for sizes in ([], ["Add"]))
        if not (chain := next(filter(None, chains), None)):
            continue
        softmax, (scored, scaling, scores) = chain[0], chain[-3:]
        query, key = split(scores.input[0], HEADS_FIRST), split(scores.input[1], TOKENS_LAST)
        value, output = split(mixing.input[1], HEADS_FIRST), merged(mixing.output[0])
        scale = graph.constants.get(scaling.input[1])
        if not (query and key and value and output) or scale is None or scale.ndim:
            continue
        shape = graph.shapes[value.layer.output]
        is_self_attention = query.layer.input == key.layer.input == value.layer.input
        keeps_shape = graph.shapes[output.layer.input][1:] == shape[1:] and query.layer.bias.size == key.layer.bias.size
        if is_self_attention and keeps_shape and attribute(softmax, "axis", -1) in (-1, 3):
            yield Attention(query, key, value, output, scale, scored, softmax, tokens=shape[1])
