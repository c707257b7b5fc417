"""A pure function of tensors, inner gradients and all, as an ONNX graph with free task sizes."""

from collections.abc import Callable, Collection, Mapping, Sequence

import onnx
import torch
from torch import Tensor
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv, StatelessSymbolicContext

from handful_training.export.decompositions import decompositions
from handful_training.onnx_graph import export_module


def trace(
    function: Callable[[dict[str, Tensor]], Mapping[str, Tensor]],
    inputs: Mapping[str, Tensor],
    free_axes: Mapping[str, Collection[int]],
) -> onnx.ModelProto:
    """The graph's inputs and outputs take their names from the function's. Axes that are not free are fixed."""
    output_names: list[str] = []

    def positional(*tensors: Tensor) -> tuple[Tensor, ...]:
        outputs = function(dict(zip(inputs, tensors, strict=True)))
        output_names[:] = outputs
        return tuple(output.clone() for output in outputs.values())  # each output needs a node of its own

    axes = [free_axes.get(name, ()) for name in inputs]
    tensors = [tensor.detach().clone(memory_format=torch.contiguous_format) for tensor in inputs.values()]
    # torch.export cannot look inside torch.func.grad, so the gradients are first spelled out as plain operators.
    plain = make_fx(positional, decompositions(), "symbolic", _allow_non_fake_inputs=True)(*_symbolic(tensors, axes))
    plain.graph.eliminate_dead_code()
    plain.recompile()
    return export_module(plain, dict(zip(inputs, tensors, strict=True)), output_names, free_axes)


def _symbolic(tensors: Sequence[Tensor], free_axes: Sequence[Collection[int]]) -> list[Tensor]:
    """Left to itself, make_fx frees every axis and ties together any two that happen to be equally long."""
    mode = FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True)
    fakes: list[Tensor] = []
    for tensor, free in zip(tensors, free_axes, strict=True):
        sizes = [DimDynamic.DYNAMIC if axis in free else DimDynamic.STATIC for axis in range(tensor.dim())]
        fakes.append(mode.from_tensor(tensor, symbolic_context=StatelessSymbolicContext(dynamic_sizes=sizes)))
    return fakes
