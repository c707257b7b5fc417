"""What vision transformers share, as functions of the hub's tensors, so that a graph can be written without them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

Weights = dict[str, Tensor]

NORM_EPSILON = 1e-6


@dataclass(frozen=True)
class Transformer:
    """A family of networks. A subclass knows its family's layout and tensor names, and a record gives the sizes."""

    patch: int
    width: int
    heads: int
    pretrained_grid: int
    """Patches along a side, in the position embeddings."""
    has_outliers: bool = False
    """Whether a few tokens grow a hundred times larger than the rest, which one int8 scale would round to zero."""
    prefix: ClassVar[str] = ""
    """The prefix of the tensors that belong to the image network."""
    class_tokens: ClassVar[int] = 0
    """How many tokens come before the patches."""

    def embed(self, image: Tensor, weights: Weights, resize: Tensor) -> Tensor:
        """[B, 3, size, size] to tokens [B, n, width], the patches last. `resize` is from `resize_matrix`."""
        raise NotImplementedError

    def block(self, tokens: Tensor, weights: Weights, number: int, log_sizes: Tensor | None = None) -> Tensor:
        """`number` counts from 0."""
        raise NotImplementedError

    def first_gain(self, weights: Weights, number: int) -> Tensor:
        """Of the norm through which that block reads its tokens."""
        raise NotImplementedError

    def final_norm(self, tokens: Tensor, weights: Weights) -> Tensor:
        raise NotImplementedError

    def image_embedding(self, tokens: Tensor, weights: Weights, log_sizes: Tensor | None) -> Tensor:
        """The vector [B, width] that pretraining read, from tokens after `final_norm`."""
        raise NotImplementedError

    def resize_matrix(self, grid: int) -> Tensor:
        """Bicubic resizing is linear, so one matrix resizes the position embeddings along either axis."""
        identity = torch.eye(self.pretrained_grid)[None, None]
        return F.interpolate(identity, (grid, self.pretrained_grid), mode="bicubic")[0, 0]

    def placed_patches(self, image: Tensor, projection: Weights, places: Tensor, resize: Tensor) -> Tensor:
        patches = F.conv2d(image, projection["weight"], projection["bias"], self.patch).flatten(2).transpose(1, 2)
        square = places.T.reshape(self.width, self.pretrained_grid, self.pretrained_grid)
        return patches + (resize @ square @ resize.T).flatten(1).T

    def attention(self, query: Tensor, key: Tensor, log_sizes: Tensor | None = None) -> Tensor:
        """[B, heads, queries, keys]. `log_sizes` make a merged token count for all of its members."""
        scores = self._by_head(query) @ self._by_head(key).transpose(2, 3) * (self.width // self.heads) ** -0.5
        return (scores if log_sizes is None else scores + log_sizes).softmax(-1)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, log_sizes: Tensor | None = None) -> Tensor:
        return (self.attention(query, key, log_sizes) @ self._by_head(value)).transpose(1, 2).flatten(2)

    def _by_head(self, tokens: Tensor) -> Tensor:
        return tokens.unflatten(2, (self.heads, -1)).transpose(1, 2)

    def feed_forward(
        self, inputs: Tensor, weights: Weights, activation: Callable[[Tensor], Tensor], scale: Tensor | None = None
    ) -> Tensor:
        hidden = activation(linear(inputs, weights, "mlp.fc1"))
        if not self.has_outliers:
            return linear(hidden, weights, "mlp.fc2", scale)
        peaks = hidden.amax(2, keepdim=True).clamp(min=1)
        weight, bias = _scaled(weights, "mlp.fc2", scale)
        return F.linear(hidden / peaks, weight) * peaks + bias


def part(weights: Weights, prefix: str) -> Weights:
    return {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}


def norm(tokens: Tensor, weights: Weights, name: str) -> Tensor:
    return F.layer_norm(tokens, tokens.shape[-1:], weights[f"{name}.weight"], weights[f"{name}.bias"], NORM_EPSILON)


def linear(inputs: Tensor, weights: Weights, name: str, scale: Tensor | None = None) -> Tensor:
    return F.linear(inputs, *_scaled(weights, name, scale))


def _scaled(weights: Weights, name: str, scale: Tensor | None) -> tuple[Tensor, Tensor]:
    """Scaling the weights, not the output, costs nothing once the graph's constants are folded."""
    weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
    return (weight, bias) if scale is None else (weight * scale[:, None], bias * scale)
