"""Runs the float32 graph on three drawn images, to learn which channels are large and where their means lie.

That only guides how the weights are scaled and rounded. Each run still finds its own ranges, so no image is clipped.
"""

from collections.abc import Iterator

import numpy as np
import onnxruntime
from onnx import ValueInfoProto

from handful.bundle.int8.editor import Channels, Editor
from handful.bundle.int8.linear import linears

DISCS = 300


def measure_channels(graph: Editor, size: int) -> None:
    """Fills `graph.channels`, for the norms that linear layers read, and for those layers."""
    norms = {norm.output[0] for norm in graph.nodes("LayerNormalization")}
    layers = [layer for layer in linears(graph).values() if layer.input in norms]
    if not (names := sorted({name for layer in layers for name in (layer.input, layer.output)})):
        return
    model, weights = graph.weightless()
    model.graph.ClearField("output")
    model.graph.output.extend(ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    runs = [list(map(_summary, session.run(names, {"pixels": image[None], **weights}))) for image in drawn_images(size)]
    for name, summaries in zip(names, zip(*runs, strict=True), strict=True):
        means, lows, highs = zip(*summaries, strict=True)
        graph.channels[name] = Channels(np.mean(means, 0), np.min(lows, 0), np.max(highs, 0))


def drawn_images(size: int) -> Iterator[np.ndarray]:
    """Overlapping discs have the statistics of photos (Lee et al. 2001): vivid, then faint, then a few on white."""
    random = np.random.default_rng(0)
    down, across = np.ogrid[:size, :size]
    for discs, contrast, grain in ((DISCS, 60, 8), (DISCS, 15, 3), (DISCS // 30, 60, 0)):
        image = np.full((size, size, 3), 255.0 if grain == 0 else 128.0)
        for rank in range(discs):
            row, column = random.uniform(0, size, 2)
            inside = (down - row) ** 2 + (across - column) ** 2 < size**2 / (8 * (rank + 2))
            image[inside] = 120 + contrast * (random.normal() + random.normal(size=3) / 2)
        yield (image + grain * random.normal(size=(size, size, 1))).clip(0, 255).astype(np.uint8)


def _summary(values: np.ndarray) -> Channels:
    tokens = values.reshape(-1, values.shape[-1])
    return Channels(tokens.mean(0), tokens.min(0), tokens.max(0))
