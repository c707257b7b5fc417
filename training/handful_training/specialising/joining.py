"""One `embed` graph for the default trunk and the small network."""

import copy
import hashlib

import onnx
import torch
from onnx import compose, helper

from handful.bundle import Bundle
from handful.bundle.manifest import EMBED_FILE
from handful_training.onnx_graph import export
from handful_training.runs.checkpoint import serialize
from handful_training.specialising.network import SmallNetwork
from handful_training.trunks.views import OPSET

PREFIX, HASH_DIGITS = "own.", 12


def network_hash(network: SmallNetwork) -> str:
    return hashlib.sha256(serialize(network.state_dict())).hexdigest()[:HASH_DIGITS]


def graph_with(network: SmallNetwork, default: Bundle) -> onnx.ModelProto:
    """The network's weights are inside, and its outputs come last. The trunk's weights stay on the hub."""
    size = default.manifest.preprocessing.size
    own = export(
        copy.deepcopy(network).to("cpu", memory_format=torch.contiguous_format),  # type: ignore[call-overload]
        args=(torch.zeros(2, size, size, 3, dtype=torch.uint8),),
        input_names=["pixels"],
        output_names=["features"],
        dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
        opset_version=OPSET,
    )
    own_graph = compose.add_prefix_graph(own.graph, PREFIX)
    model = onnx.load(default.folder / EMBED_FILE)
    graph, (features,) = model.graph, model.graph.output
    graph.node[-1].output[:] = [f"{PREFIX}trunk"]
    graph.node.append(helper.make_node("Identity", ["pixels"], [f"{PREFIX}pixels"]))
    graph.node.extend(own_graph.node)
    graph.node.append(helper.make_node("Concat", [f"{PREFIX}trunk", f"{PREFIX}features"], ["features"], axis=1))
    graph.initializer.extend(own_graph.initializer)
    features.type.tensor_type.shape.dim[1].dim_value += own_graph.output[0].type.tensor_type.shape.dim[1].dim_value
    return model
