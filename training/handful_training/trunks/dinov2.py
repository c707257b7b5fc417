"""DINOv2 (Oquab et al. 2023): a class token, and a learned scale on each branch."""

import torch
import torch.nn.functional as F
from torch import Tensor

from handful_training.trunks.transformer import Transformer, Weights, linear, norm, part

BLOCKS = "encoder.layer."


class Dinov2(Transformer):
    class_tokens = 1

    def embed(self, image: Tensor, weights: Weights, resize: Tensor) -> Tensor:
        weights = part(weights, "embeddings.")
        places = weights["position_embeddings"][0]
        patches = self.placed_patches(image, part(weights, "patch_embeddings.projection."), places[1:], resize)
        return torch.cat([(weights["cls_token"] + places[:1]).expand(patches.shape[0], 1, -1), patches], 1)

    def block(self, tokens: Tensor, weights: Weights, number: int, log_sizes: Tensor | None = None) -> Tensor:
        weights = part(weights, f"{BLOCKS}{number}.")
        attended = self.attend(*_projections(tokens, weights), log_sizes)
        tokens = tokens + linear(attended, weights, "attention.output.dense", weights["layer_scale1.lambda1"])
        normalised = norm(tokens, weights, "norm2")
        return tokens + self.feed_forward(normalised, weights, F.gelu, weights["layer_scale2.lambda1"])

    def first_gain(self, weights: Weights, number: int) -> Tensor:
        return weights[f"{BLOCKS}{number}.norm1.weight"]

    def class_attention(self, tokens: Tensor, weights: Weights, number: int) -> Tensor:
        """[B, patches]: where the class token looks in that block, which these tokens enter."""
        query, key, _ = _projections(tokens, part(weights, f"{BLOCKS}{number}."))
        return self.attention(query[:, :1], key).mean(1)[:, 0, 1:]

    def final_norm(self, tokens: Tensor, weights: Weights) -> Tensor:
        return norm(tokens, weights, "layernorm")

    def image_embedding(self, tokens: Tensor, weights: Weights, log_sizes: Tensor | None) -> Tensor:
        return tokens[:, 0]


def _projections(tokens: Tensor, weights: Weights) -> tuple[Tensor, Tensor, Tensor]:
    normalised = norm(tokens, weights, "norm1")
    query, key, value = (
        linear(normalised, weights, f"attention.attention.{name}") for name in ("query", "key", "value")
    )
    return query, key, value
