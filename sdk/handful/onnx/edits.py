"""Variants of a bundle's graphs, for the ways in which they are run. None changes what a graph computes.

Importing `onnx` can take longer than a whole task, so the variants are kept in the cache.
"""

import hashlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from handful.core.built import CacheError, built_graph, file_checksum

if TYPE_CHECKING:
    from onnx import ModelProto, NodeProto

GraphEdit: TypeAlias = Callable[["ModelProto"], "ModelProto"]

VERSION = 3
"""Raise it when an edit comes to give another graph."""


def edited_graph(path: Path, edits: list[GraphEdit], cache: Path) -> Path | bytes:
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
