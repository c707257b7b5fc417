"""Means over tokens, which ONNX Runtime computes several times faster as products."""

import numpy as np

from handful.bundle.int8.editor import Editor, attribute


def pool_by_product(graph: Editor) -> None:
    for mean in graph.nodes("ReduceMean"):
        shape, axes = graph.shapes[mean.input[0]], graph.constants.get(mean.input[-1])
        if len(shape) == 3 and shape[1] and axes is not None and axes.tolist() == [1]:
            shares = np.full((1, shape[1]) if attribute(mean, "keepdims", 1) else shape[1], 1 / shape[1], np.float32)
            graph.add("MatMul", shares, mean.input[0], output=mean.output[0])
