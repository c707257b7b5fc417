"""Variants of a bundle's graphs, for the ways in which they are run. None changes what a graph computes.

Importing `onnx` can take longer than a whole task, so the variants are kept in the cache.
"""

import hashlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from handful.bundle.built import CacheError, built_graph
from handful.bundle.catalog import file_checksum

if TYPE_CHECKING:
    from onnx import ModelProto, NodeProto

Edit: TypeAlias = Callable[["ModelProto"], "ModelProto"]

VERSION = 2
"""Raise it when an edit comes to give another graph."""
INFLUENCE = "influence"
PRECISION = "state.context.precision"
"""The kernel head's inverse of its support's kernel matrix, which is symmetric and positive definite."""
CRITIC_OUTPUTS = ("after", "unknown")
INVERSE_HALVINGS = 3


def edited_graph(path: Path, edits: list[Edit], cache: Path) -> Path | bytes:
    if not edits:
        return path

    def content() -> bytes:
        import onnx

        model = onnx.load(path, load_external_data=False)
        for edit in edits:
            model = edit(model)
        return model.SerializeToString()

    def build(scratch: Path) -> Path:
        (draft := scratch / path.name).write_bytes(content())
        return draft

    key = hashlib.sha256(f"{file_checksum(path)} {[edit.__name__ for edit in edits]} {VERSION}".encode())
    try:
        return built_graph(cache / "graphs" / f"{key.hexdigest()[:32]}.onnx", build, "the graph")
    except CacheError:  # A read-only cache costs a moment.
        return content()


def with_influence(predict: "ModelProto") -> "ModelProto":
    """Hand out the kernel head's smoother [T, S]: how much each support image weighs in each target's scores."""
    from onnx import TensorProto, helper

    graph = predict.graph
    smoother = next((node for node in graph.node if node.op_type == "MatMul" and node.input[1] == PRECISION), None)
    if smoother and INFLUENCE not in [output.name for output in graph.output]:
        graph.node.append(helper.make_node("Identity", smoother.output, [INFLUENCE]))
        graph.output.append(helper.make_tensor_value_info(INFLUENCE, TensorProto.FLOAT, [None, None]))
    return predict


def without_critic(predict: "ModelProto") -> "ModelProto":
    """ONNX Runtime runs every node, whichever outputs are asked for."""
    return pruned(predict, [output.name for output in predict.graph.output if output.name not in CRITIC_OUTPUTS])


def pruned(model: "ModelProto", outputs: Collection[str]) -> "ModelProto":
    """Only what those outputs need."""
    graph, needed = model.graph, set(outputs)
    for place in reversed(range(len(graph.node))):
        if needed.isdisjoint((node := graph.node[place]).output):
            del graph.node[place]
        else:
            needed.update(name for each in _with_inner_nodes(node) for name in each.input if name)
    for values, kept in ((graph.input, needed), (graph.initializer, needed), (graph.output, outputs)):
        for place in reversed(range(len(values))):
            if values[place].name not in kept:
                del values[place]
    del graph.value_info[:]
    return model


def _with_inner_nodes(node: "NodeProto") -> Iterator["NodeProto"]:
    """A loop's body also reads values from around it."""
    yield node
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _with_inner_nodes(inner)


def with_blocked_inverse(adapt: "ModelProto") -> "ModelProto":
    """Invert by halves. One large Inverse runs on one core, is slow on CUDA, and cannot be stopped once begun.

    Halving magnifies rounding errors, so the matrix is first made exactly symmetric, and float64.
    """
    from onnx.parser import parse_graph

    nodes = list(adapt.graph.node)
    for place, node in enumerate(nodes):
        if node.op_type == "Inverse" and node.output[0] == PRECISION:
            text = f"""blocked (float[n, n] "{node.input[0]}") => (float[n, n] "{PRECISION}") {{
                blocked_turned = Transpose ("{node.input[0]}")
                blocked_even = Max ("{node.input[0]}", blocked_turned)
                blocked_wide = Cast <to = 11> (blocked_even)
                {_inverse("blocked_wide", INVERSE_HALVINGS)}
                "{PRECISION}" = Cast <to = 1> (blocked_wide_inverse) }}"""
            del adapt.graph.node[:]
            adapt.graph.node.extend([*nodes[:place], *parse_graph(text).node, *nodes[place + 1 :]])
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
