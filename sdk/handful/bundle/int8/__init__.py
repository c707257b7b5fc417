"""Turns a float32 trunk into the int8 graph that a CPU runs.

Each rewrite changes only the patterns that it recognises. The result holds only standard operators, in the arrangements
that ONNX Runtime fuses.
"""

from functools import partial
from pathlib import Path

import onnx
from onnx import ModelProto

from handful.bundle.int8.attention import balance_attention, quantize_attention
from handful.bundle.int8.editor import Editor
from handful.bundle.int8.norms import centre_residuals, smooth_norms
from handful.bundle.int8.patches import quantize_patch_embedding
from handful.bundle.int8.pooling import pool_by_product
from handful.bundle.int8.probe import measure_channels
from handful.bundle.int8.products import quantize_linears, split_gemms

EXACT = (balance_attention, smooth_norms, centre_residuals, pool_by_product)
"""These keep what the graph computes, and make it faster or easier to round."""
ROUNDING = (quantize_patch_embedding, quantize_attention, quantize_linears)


def quantized(source: Path, size: int) -> ModelProto:
    """`source` has its constants folded, and takes pixels of that `size`."""
    graph = Editor(onnx.load(source))
    return graph.rewritten(split_gemms, partial(measure_channels, size=size), *EXACT, *ROUNDING)
