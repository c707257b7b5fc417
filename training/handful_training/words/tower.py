"""SigLIP 2's text tower (Tschannen et al. 2025), as a graph without weights."""

from dataclasses import replace
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from handful.bundle.weights import fetch_weights, mapped_tensors
from handful.bundle.words import Tower
from handful.core.records import TrunkOutput
from handful_training.onnx_graph import OPSET, export
from handful_training.trunks.records import SIGLIP2_BASE
from handful_training.trunks.transformer import Weights, linear, norm, part

PREFIX = "text_model."
BLOCKS = 12
IMAGE_OUTPUTS = "siglip2-base-patch16-224."
TOWER = Tower(
    weights=SIGLIP2_BASE.source.model_copy(
        update={"tensors": PREFIX, "sha256": "ca4408160ff120ed2babca7f782df191512c68649896c12966bc99044399e297"}
    ),
    tokenizer=SIGLIP2_BASE.source.model_copy(
        update={
            "filename": "tokenizer.json",
            "tensors": "",
            "sha256": "cb9140fae3ac5122c972d37adf83e1248471a38147ad76f8215c8872c6fd8322",
        }
    ),
    token_table=f"{PREFIX}embeddings.token_embedding.weight",
    tokens=64,
    output=TrunkOutput(name=f"{IMAGE_OUTPUTS}block12.class", width=768),
)


class TextTower(nn.Module):
    """Its blocks are those of the image tower. As in pretraining, it attends to padding, and reads the last token."""

    network = replace(SIGLIP2_BASE.network, has_outliers=False)  # It is not quantized.

    def forward(self, tokens: Tensor, weights: Weights) -> Tensor:
        weights = part(weights, PREFIX)
        tokens = tokens + weights["embeddings.position_embedding.weight"]
        for block in range(BLOCKS):
            tokens = self.network.block(tokens, weights, block)
        return linear(norm(tokens[:, -1], weights, "final_layer_norm"), weights, "head")


def write_tower(path: Path) -> None:
    """From `tokens` [texts, 64, 768], which are rows of the token table, to `vectors` [texts, 768]."""
    tensors = mapped_tensors(fetch_weights(TOWER.weights), PREFIX)
    weights = {name: torch.empty(tensor.shape) for name, tensor in tensors.items() if name != TOWER.token_table}
    graph = export(
        TextTower(),
        kwargs={"tokens": torch.zeros(2, TOWER.tokens, TOWER.output.width), "weights": weights},
        input_names=["tokens", *weights],
        output_names=["vectors"],
        dynamic_shapes={"tokens": {0: torch.export.Dim.DYNAMIC}, "weights": dict.fromkeys(weights)},
        opset_version=OPSET,
    )
    onnx.save(graph, path)
