"""The image tower of SigLIP and SigLIP 2 (Tschannen et al. 2025): a learned probe reads the patches at the end."""

from functools import partial

import torch.nn.functional as F
from torch import Tensor

from handful_training.trunks.transformer import Transformer, Weights, linear, norm, part

_gelu = partial(F.gelu, approximate="tanh")


class Siglip(Transformer):
    prefix = "vision_model."

    def embed(self, image: Tensor, weights: Weights, resize: Tensor) -> Tensor:
        projection = part(weights, "embeddings.patch_embedding.")
        return self.placed_patches(image, projection, weights["embeddings.position_embedding.weight"], resize)

    def block(self, tokens: Tensor, weights: Weights, number: int, log_sizes: Tensor | None = None) -> Tensor:
        weights = part(weights, f"encoder.layers.{number}.")
        normalised = norm(tokens, weights, "layer_norm1")
        query, key, value = (linear(normalised, weights, f"self_attn.{name}_proj") for name in "qkv")
        attended = self.attend(query, key, value, log_sizes)
        tokens = tokens + linear(attended, weights, "self_attn.out_proj")
        return tokens + self.feed_forward(norm(tokens, weights, "layer_norm2"), weights, _gelu)

    def first_gain(self, weights: Weights, number: int) -> Tensor:
        return weights[f"encoder.layers.{number}.layer_norm1.weight"]

    def final_norm(self, tokens: Tensor, weights: Weights) -> Tensor:
        return norm(tokens, weights, "post_layernorm")

    def image_embedding(self, tokens: Tensor, weights: Weights, log_sizes: Tensor | None) -> Tensor:
        weights = part(weights, "head.")
        inputs = weights["probe"].expand(tokens.shape[0], 1, -1), tokens, tokens
        matrices, biases = (weights[f"attention.in_proj_{name}"].unflatten(0, (3, -1)) for name in ("weight", "bias"))
        query, key, value = (F.linear(each, matrices[n], biases[n]) for n, each in enumerate(inputs))
        attended = self.attend(query, key, value, log_sizes)
        read = linear(attended, weights, "attention.out_proj")
        return (read + self.feed_forward(norm(read, weights, "layernorm"), weights, _gelu))[:, 0]
