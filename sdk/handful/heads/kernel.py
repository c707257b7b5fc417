"""Kernel regression on gated views. Its graphs are edited to suit a task's size."""

from typing import TYPE_CHECKING

from handful.bundle.manifest import ADAPT_FILE, PREDICT_FILE
from handful.heads.traced import INFLUENCE, TracedHead
from handful.onnx.graph import Graph

if TYPE_CHECKING:
    from onnx import ModelProto, NodeProto

SMALL_IMAGES, SMALL_PAIRS = 128, 2000
"""Of a task whose working memory, some 20 MB, is worth keeping for the next."""
LARGE_SUPPORT = 512
"""From this many images on, adapting takes long, and the kernel matrix is inverted in blocks."""
PRECISION = "state.context.precision"
"""The inverse of the support's kernel matrix, which is symmetric and positive definite."""
INVERSE_HALVINGS = 3


class KernelHead(TracedHead):
    def adapt_graph(self, examples: int) -> Graph:
        edits = [with_blocked_inverse] if examples >= LARGE_SUPPORT else []
        return self.graph(ADAPT_FILE, edits, small_only=examples <= SMALL_IMAGES)

    def predict_graph(self, critic: bool, examples: int, targets: int, ways: int) -> Graph:
        is_small = targets * ways <= SMALL_PAIRS and max(targets, examples) <= SMALL_IMAGES
        return self.graph(PREDICT_FILE, [with_influence, *self.critic_edits(critic)], small_only=is_small)


def with_influence(predict: "ModelProto") -> "ModelProto":
    """Hand out the kernel head's smoother [T, S]: how much each support image weighs in each target's scores."""
    from onnx import TensorProto, helper

    graph = predict.graph
    smoother = next((node for node in graph.node if node.op_type == "MatMul" and node.input[1] == PRECISION), None)
    if smoother and INFLUENCE not in [output.name for output in graph.output]:
        graph.node.append(helper.make_node("Identity", smoother.output, [INFLUENCE]))
        graph.output.append(helper.make_tensor_value_info(INFLUENCE, TensorProto.FLOAT, [None, None]))
    return predict


def with_blocked_inverse(adapt: "ModelProto") -> "ModelProto":
    """Invert by halves. One large Inverse runs on one core, is slow on CUDA, and cannot be stopped once begun.

    Halving magnifies rounding errors, so the matrix is first made exactly symmetric, and float64.
    """
    from onnx.parser import parse_graph

    nodes: list[NodeProto] = []
    for number, node in enumerate(adapt.graph.node):
        if node.op_type != "Inverse":
            nodes.append(node)
            continue
        (given,), (inverse,), m = node.input, node.output, f"blocked{number}"
        nodes += parse_graph(f"""blocked (float[n, n] "{given}") => (float[n, n] "{inverse}") {{
            {m}_turned = Transpose ("{given}")
            {m}_even = Max ("{given}", {m}_turned)
            {m} = Cast <to = 11> ({m}_even)
            {_inverse(m, INVERSE_HALVINGS)}
            "{inverse}" = Cast <to = 1> ({m}_inverse) }}""").node
    del adapt.graph.node[:]
    adapt.graph.node.extend(nodes)
    return adapt


def _inverse(m: str, halvings: int) -> str:
    """Nodes from the symmetric matrix `m` = [[a, b], [b', d]] to `m`_inverse, through the Schur complement of a.

    The solution of a x = b is refined once. Without that, near-copies in the support make errors grow at each halving.
    """
    if not halvings:
        return f"{m}_inverse = com.microsoft.Inverse ({m})"
    return f"""
        {m}_top, {m}_bottom = Split <axis = 0, num_outputs = 2> ({m})
        {m}_a, {m}_b = Split <axis = 1, num_outputs = 2> ({m}_top)
        {m}_c, {m}_d = Split <axis = 1, num_outputs = 2> ({m}_bottom)
        {_inverse(f"{m}_a", halvings - 1)}
        {m}_rough = MatMul ({m}_a_inverse, {m}_b)
        {m}_residual = Gemm <alpha = -1.0> ({m}_a, {m}_rough, {m}_b)
        {m}_solved = Gemm ({m}_a_inverse, {m}_residual, {m}_rough)
        {m}_s = Gemm <alpha = -1.0, transA = 1> ({m}_b, {m}_solved, {m}_d)
        {_inverse(f"{m}_s", halvings - 1)}
        {m}_upper_right = Gemm <alpha = -1.0> ({m}_solved, {m}_s_inverse)
        {m}_upper_left = Gemm <alpha = -1.0, transB = 1> ({m}_upper_right, {m}_solved, {m}_a_inverse)
        {m}_lower_left = Transpose ({m}_upper_right)
        {m}_upper = Concat <axis = 1> ({m}_upper_left, {m}_upper_right)
        {m}_lower = Concat <axis = 1> ({m}_lower_left, {m}_s_inverse)
        {m}_inverse = Concat <axis = 0> ({m}_upper, {m}_lower)"""
