"""PyTorch modules as lean ONNX graphs."""

import logging
import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import onnx
import onnx_ir
import torch
from onnx_ir.passes import common as passes
from torch import Tensor, nn

OPSET = 18


def export_module(
    module: nn.Module,
    inputs: Mapping[str, Tensor],
    output_names: Sequence[str],
    free_axes: Mapping[str, Collection[int]],
) -> onnx.ModelProto:
    """The graph keeps only the inputs that it reads."""
    shapes = tuple(dict.fromkeys(free_axes.get(name, ()), torch.export.Dim.AUTO) for name in inputs)
    return export(
        module,
        args=tuple(inputs.values()),
        input_names=list(inputs),
        output_names=list(output_names),
        dynamic_shapes=shapes,
        opset_version=OPSET,
    )


def export(module: nn.Module, **options: Any) -> onnx.ModelProto:
    """`torch.onnx.export` with these options, quietly."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it warns of each optional package that is absent
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(module.eval(), dynamo=True, verbose=False, **options)
    assert program is not None
    _strip(program.model)
    return program.model_proto


def _strip(model: onnx_ir.Model) -> None:
    """Drop stack traces, with their paths of this machine, and all else that running the graph does not need."""
    passes.ClearMetadataAndDocStringPass()(model)
    graph = model.graph
    for unread in [value for value in graph.inputs if not value.uses()]:
        graph.inputs.remove(unread)
    for value in [*graph.inputs, *graph.initializers.values(), *(value for node in graph for value in node.outputs)]:
        value.metadata_props.clear()
    for number, node in enumerate(graph):
        node.name = str(number)
        for value in node.outputs:
            if not value.is_graph_output():
                value.type = value.shape = None  # the runtime infers these
