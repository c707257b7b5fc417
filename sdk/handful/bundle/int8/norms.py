"""Exact rewrites of layer norms, and of the linear layers around them."""

from collections.abc import Iterator

import numpy as np
from onnx import NodeProto

from handful.bundle.int8.editor import Editor, attribute
from handful.bundle.int8.linear import Linear, lengths, linear_at, linears

AXES_AS_INPUT_FROM = 18
WEIGHT_POWER, PEAK_POWER = 0.4, 0.7
LAST_AXIS = np.array([-1])


def smooth_norms(graph: Editor) -> None:
    """Even out a norm's channels, and move the difference and its bias into the layers that read it.

    This is SmoothQuant (Xiao et al. 2023).
    """
    for norm, layers in _norms_before_layers(graph):
        if not (channels := graph.channels.get(norm.output[0])):
            continue
        gain, *shift = (graph.constants[name] for name in norm.input[1:])
        bias = shift[0] if shift else np.zeros_like(gain)
        weight = np.hstack([layer.weight / lengths(layer.weight, 0) for layer in layers])
        factor = lengths(weight, 1) ** WEIGHT_POWER / channels.peaks(bias) ** PEAK_POWER
        for layer in layers:
            layer.update(layer.weight / factor[:, None], layer.bias + bias @ layer.weight)
        norm.input[1:] = [graph.named(gain * factor)]


def centre_residuals(graph: Editor) -> None:
    """Keep each token's mean at zero along the residual stream, so that its norms can be the cheaper RMS norms."""
    if graph.opset < AXES_AS_INPUT_FROM:
        return
    layers, done = linears(graph), set[str]()
    for start in (norm.input[0] for norm in graph.nodes("LayerNormalization")):
        if start in done or not (stream := _stream(graph, start, layers)):
            continue
        sums, norms = stream
        done.update(each.output[0] for each in sums)
        centred = graph.add("Sub", start, graph.add("ReduceMean", start, LAST_AXIS))
        for reader in graph.readers(start):
            reader.input[0] = centred
        for layer in (layers[each.input[1]] for each in sums):
            layer.update(layer.weight - layer.weight.mean(1, keepdims=True), layer.bias - layer.bias.mean())
        for norm in norms:
            if len(norm.input) == 2:  # An RMS norm has no bias.
                _as_rms_norm(graph, norm)


def _stream(graph: Editor, name: str, layers: dict[str, Linear]) -> tuple[list[NodeProto], list[NodeProto]] | None:
    """The sums that add layers to a value in turn, and the norms of them all. None if anything else reads one."""
    sums, norms, values = [], [], [name]
    for value in values:
        for reader in graph.readers(value):
            if reader.input[0] != value:
                return None
            if _is_token_norm(graph, reader):
                norms.append(reader)
            elif reader.op_type == "Add" and reader.input[1] in layers and len(graph.readers(reader.input[1])) == 1:
                sums.append(reader)
                values.append(reader.output[0])
            elif not _only_centres(graph, reader):
                return None
    return (sums, norms) if sums else None


def _only_centres(graph: Editor, node: NodeProto) -> bool:
    """Whether it is either node of `x - mean(x)`, over a token's channels."""
    if node.op_type == "ReduceMean":
        difference = graph.sole_reader(node.output[0], "Sub")
        return difference is not None and _only_centres(graph, difference)
    if node.op_type != "Sub" or not (chain := graph.makers(node.input[1], "ReduceMean")):
        return False
    mean, axes = chain[0], graph.constants.get(chain[0].input[-1], ())
    is_last_axis = np.array_equal(axes, LAST_AXIS) and attribute(mean, "keepdims", 1)
    return bool(is_last_axis) and mean.input[0] == node.input[0]


def _as_rms_norm(graph: Editor, norm: NodeProto) -> None:
    tokens, gain = norm.input
    mean_square = graph.add("ReduceMean", graph.add("Pow", tokens, np.float32(2)), LAST_AXIS)
    root = graph.add("Sqrt", graph.add("Add", mean_square, np.float32(attribute(norm, "epsilon", 1e-5))))
    graph.add("Mul", graph.add("Div", tokens, root), gain, output=norm.output[0])


def _is_token_norm(graph: Editor, node: NodeProto) -> bool:
    return (
        node.op_type == "LayerNormalization"
        and attribute(node, "axis", -1) == -1
        and len(node.output) == 1
        and all(np.ndim(graph.constants.get(name, 0)) == 1 for name in node.input[1:])
    )


def _norms_before_layers(graph: Editor) -> Iterator[tuple[NodeProto, list[Linear]]]:
    """The norms that nothing but linear layers read."""
    for norm in graph.nodes("LayerNormalization"):
        readers = graph.readers(norm.output[0])
        layers = [layer for reader in readers if (layer := linear_at(graph, reader)) and layer.is_affine]
        if _is_token_norm(graph, norm) and len(layers) == len(readers):
            yield norm, layers
