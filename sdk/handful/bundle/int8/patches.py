"""The first layer as an int8 product of the pixels themselves, which are bytes already."""

import numpy as np
from onnx import NodeProto, TensorProto

from handful.bundle.int8.editor import Editor, attribute
from handful.bundle.int8.products import integer_product, weight_steps

GREY = np.uint8(128)
CHANNELS_FIRST = [0, 3, 1, 2]
KEEP_RANGE = {"AveragePool", "Cast", "Concat", "GatherND", "Reshape", "Transpose", "Unsqueeze"}


def quantize_patch_embedding(graph: Editor) -> None:
    """Replaces the scaling of the pixels, the convolution, and its change of layout to tokens."""
    for last in graph.nodes("Transpose"):
        if not (chain := graph.makers(last.output[0], "Transpose", "Reshape", "Conv", "Div", "Sub", shared=True)):
            continue
        convolution, division, subtraction = chain[2:]
        names = *convolution.input[1:], subtraction.input[1], division.input[1]
        image, shape = subtraction.input[0], graph.shapes[subtraction.input[0]]
        if len(names) != 4 or len(shape) != 4 or not all(name in graph.constants for name in names):
            continue
        kernel, bias, mean, deviation = (graph.constants[name] for name in names)
        width, colours, patch, _ = kernel.shape
        rows, columns = (side // patch for side in shape[2:])
        if not (
            _cuts_squares(convolution, kernel)
            and shape[1:] == (colours, rows * patch, columns * patch)
            and mean.shape == deviation.shape == (colours, 1, 1)
            and graph.shapes[last.output[0]][1:] == (rows * columns, width)
            and attribute(last, "perm") == [0, 2, 1]
            and (pixels := _as_bytes(graph, image))
        ):
            continue
        strips = graph.add("Reshape", pixels, np.array([-1, rows, patch, columns, patch * colours]))
        squares = graph.add("Transpose", strips, perm=[0, 1, 3, 2, 4])
        patches = graph.add("Reshape", squares, np.array([-1, rows * columns, patch * patch * colours]))
        weight, steps = _rounded(kernel / deviation)
        product = integer_product(graph, (patches, weight, GREY), (np.float32(1), steps))
        graph.add("Add", product, bias + (kernel * (GREY - mean) / deviation).sum((1, 2, 3)), output=last.output[0])


def _as_bytes(graph: Editor, image: str) -> str | None:
    """uint8 [n, height, width, colours], if the float image [n, colours, height, width] holds unscaled pixels."""
    chain = graph.makers(image, "Cast", "Transpose", shared=True) or graph.makers(image, "Transpose", shared=True)
    if not chain or attribute(chain[-1], "perm") != CHANNELS_FIRST or not _holds_pixels(graph, image):
        return None
    source = chain[-1].input[0]
    if source == "pixels":
        return source
    return graph.add("QuantizeLinear", graph.add("Cast", source, to=TensorProto.FLOAT), np.float32(1), np.uint8(0))


def _holds_pixels(graph: Editor, name: str) -> bool:
    """Whether it is the graph's input, only moved about or averaged."""
    for operator in KEEP_RANGE:
        for node in graph.makers(name, operator, shared=True):
            return all(_holds_pixels(graph, each) for each in (node.input if operator == "Concat" else node.input[:1]))
    return name == "pixels"


def _cuts_squares(convolution: NodeProto, kernel: np.ndarray) -> bool:
    patch = kernel.shape[2]
    return (
        attribute(convolution, "strides") == [patch, patch] == list(kernel.shape[2:])
        and attribute(convolution, "dilations", [1, 1]) == [1, 1]
        and not any(attribute(convolution, "pads", []))
    )


def _rounded(kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each weight's rounding error is passed to the next pixel's, so that the errors cancel on a smooth patch."""
    width, colours = kernel.shape[:2]
    by_pixel = kernel.transpose(2, 3, 1, 0).reshape(-1, colours, width)
    steps = weight_steps(by_pixel.reshape(-1, width), error=1)
    totals = np.rint(np.cumsum(by_pixel / steps, axis=0, dtype=np.float64))
    return np.diff(totals, axis=0, prepend=0).reshape(-1, width).astype(np.int8), steps
