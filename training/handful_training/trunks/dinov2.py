"""DINOv2 (Oquab et al. 2023): a class token, and a learned scale on each branch."""

import torch
import torch.nn.functional as F
from torch import Tensor

from handful_training.trunks.transformer import Transformer, Weights, linear, norm, part


class Dinov2(Transformer):
    def embed(self, image: Tensor, weights: Weights, resize: Tensor) -> Tensor:
        weights = part(weights, "embeddings.")
        places = weights["position_embeddings"][0]
        patches = self.placed_patches(image, part(weights, "patch_embeddings.projection."), places[1:], resize)
        return torch.cat([(weights["cls_token"] + places[:1]).expand(patches.shape[0], 1, -1), patches], 1)

    def block(self, tokens: Tensor, weights: Weights, number: int) -> Tensor:
        weights = part(weights, f"encoder.layer.{number}.")
        normalised = norm(tokens, weights, "norm1")
        attended = self.attend(
            *(linear(normalised, weights, f"attention.attention.{name}") for name in ("query", "key", "value"))
        )
        tokens = tokens + linear(attended, weights, "attention.output.dense", weights["layer_scale1.lambda1"])
        normalised = norm(tokens, weights, "norm2")
        return tokens + self.feed_forward(normalised, weights, F.gelu, weights["layer_scale2.lambda1"])

    def final_norm(self, tokens: Tensor, weights: Weights) -> Tensor:
        return norm(tokens, weights, "layernorm")

    def image_embedding(self, tokens: Tensor, weights: Weights) -> Tensor:
        return tokens[:, 0]
