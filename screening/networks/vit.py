"""DINOv2's vision transformer (Oquab et al. 2023), for one grey channel."""

from collections.abc import Collection

import torch
from torch import Tensor, nn
from torch.nn import functional

from screening.networks.layout import PATCH_PX

_HEAD_WIDTH = 64


class Block(nn.Module):
    """Attention and then a perceptron, each scaled and added to its input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(width, 1e-6)
        self.qkv = nn.Linear(width, 3 * width)
        self.dense = nn.Linear(width, width)
        self.scale1 = nn.Parameter(torch.ones(width))
        self.norm2 = nn.LayerNorm(width, 1e-6)
        self.fc1 = nn.Linear(width, 4 * width)
        self.fc2 = nn.Linear(4 * width, width)
        self.scale2 = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        by_head = self.qkv(self.norm1(x)).unflatten(2, (3, -1, _HEAD_WIDTH))
        query, key, value = by_head.permute(2, 0, 3, 1, 4)
        attended = _attend(query, key, value)
        x = torch.addcmul(x, self.dense(attended.transpose(1, 2).flatten(2)), self.scale1)
        return torch.addcmul(x, self.fc2(functional.gelu(self.fc1(self.norm2(x)))), self.scale2)


def _attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    if torch.is_autocast_enabled("cpu"):
        # In bfloat16 on a CPU, PyTorch's fused kernel takes over twice as long as these products.
        weights = (query * _HEAD_WIDTH**-0.5) @ key.transpose(2, 3)
        attended: Tensor = weights.softmax(3) @ value
        return attended
    return functional.scaled_dot_product_attention(query, key, value)


class VisionTransformer(nn.Module):
    """Gives the features of an image's patches. `grid` is the number of patches along its side."""

    def __init__(self, width: int, depth: int, grid: int) -> None:
        super().__init__()
        self.grid = grid
        self.patches = nn.Conv2d(1, width, PATCH_PX, PATCH_PX)
        self.summary = nn.Parameter(torch.zeros(1, width))
        self.places = nn.Parameter(torch.zeros(grid**2, width))
        self.blocks = nn.Sequential(*(Block(width) for _ in range(depth)))
        self.norm = nn.LayerNorm(width, 1e-6)

    def forward(self, x: Tensor, taps: Collection[int], chosen: Tensor | None = None) -> Tensor:
        """A row for each patch, which joins its features after each number of blocks in `taps`.

        If the indices of some patches are `chosen`, the others are never seen and cost nothing.
        """
        patches = self.patches(x)
        tokens = patches.flatten(2).transpose(1, 2) + resampled(self.places, patches.shape[2])
        if chosen is not None:
            tokens = tokens.gather(1, chosen[..., None].expand(-1, -1, tokens.shape[2]))
        tokens = torch.cat([self.summary.expand(len(x), 1, -1), tokens], 1)
        features = []
        for count, block in enumerate(self.blocks, start=1):
            tokens = block(tokens)
            if count in taps:
                features.append(self.norm(tokens[:, 1:]))
        return torch.cat(features, 2)


def resampled(places: Tensor, grid: int) -> Tensor:
    """Position embeddings, with a row for each patch, on a square grid of another size."""
    if len(places) == grid**2:
        return places
    square = places.T.reshape(1, places.shape[1], round(len(places) ** 0.5), -1)
    return functional.interpolate(square, grid, mode="bicubic")[0].flatten(1).T
