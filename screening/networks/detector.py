"""The multi-scale feature mapping detector (doi:10.1007/s44196-021-00046-5)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from screening.networks.layers import conv_bn_relu
from screening.networks.layout import ASPECT_RATIOS, KINDS

_LAYERS = (
    (16, 5, 2),
    (32, 3, 2),
    (32, 3, 1),
    (32, 3, 1),
    (48, 3, 2),
    (96, 3, 2),
    (96, 5, 2),
    (128, 5, 2),
)
"""Each layer's width, kernel and stride."""
_TAPS = (3, 4, 5, 7)
"""The layers that the four box heads read."""
_FIRST_GRADING_LAYER = 2


class OpacityDetector(nn.Module):
    """Section 3.1: eight layers and four 1x1 heads, to which we add a head for profusion.

    Returns each box head's map, and then the map of profusion.
    """

    def __init__(self) -> None:
        super().__init__()
        widths = [1, *(width for width, _, _ in _LAYERS)]
        self.layers = nn.ModuleList(
            conv_bn_relu(widths[i], *layer) for i, layer in enumerate(_LAYERS)
        )
        self.heads = nn.ModuleList(
            nn.Conv2d(widths[tap + 1], len(ASPECT_RATIOS) * (KINDS + 4), 1) for tap in _TAPS
        )
        for head in self.heads:
            # Nearly every anchor is background, and starting so keeps the first steps stable.
            head.get_parameter("bias").data[:: KINDS + 4] = 5.0
        # Overlapping opacities cannot be counted, so profusion is read from their texture.
        self.profusion = nn.Sequential(
            conv_bn_relu(widths[5] + widths[6] + widths[7], 64, 1),
            nn.AvgPool2d(5, 1, 2, count_include_pad=False),
            conv_bn_relu(64, 32, 1),
            nn.Conv2d(32, 1, 1),
        )

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        maps = self._maps(x)
        boxes = (head(maps[tap]) for head, tap in zip(self.heads, _TAPS, strict=True))
        return (*boxes, self.profusion(_texture(maps)))

    def grading_input(self, x: Tensor) -> Tensor:
        """What `GradingLayers` take."""
        features: Tensor = self.profusion[:_FIRST_GRADING_LAYER](_texture(self._maps(x)))
        return features

    def _maps(self, x: Tensor) -> list[Tensor]:
        maps = []
        for layer in self.layers:
            x = layer(x)
            maps.append(x)
        return maps


class GradingLayers(nn.Module):
    """The last layers of the profusion head, which grade each cell on its own."""

    def __init__(self) -> None:
        super().__init__()
        self.profusion = OpacityDetector().profusion[_FIRST_GRADING_LAYER:]

    def forward(self, x: Tensor) -> tuple[Tensor]:
        return (self.profusion(x),)


def _texture(maps: list[Tensor]) -> Tensor:
    """Three layers' maps, at the size of the middle one."""
    finer = functional.avg_pool2d(maps[4], 2)
    coarser = functional.interpolate(maps[6], scale_factor=2.0)
    return torch.cat([finer, maps[5], coarser], 1)
