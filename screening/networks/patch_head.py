"""The head of the shipped AMFNet: it judges each patch, and pools over the lungs."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from screening.networks.amfnet import AdaptiveFusion
from screening.networks.layers import conv_bn_relu
from screening.networks.layout import GRID, LEARNT_FINDINGS, OTHER, OUTLINE_CELLS, SEEN

_WIDTH = 96
_OUTLINE_WIDTH = 48
_MAPS = 1 + len(LEARNT_FINDINGS)
"""The first map is for any abnormality, and each finding has one more."""
_KINDS = OTHER
"""The classes other than normal. COVID-19 is the first."""
_CONSOLIDATION = 1 + LEARNT_FINDINGS.index("consolidation")
LEFT_OUT = -30.0
"""The logit of a patch that is not pooled."""


class PatchHead(nn.Module):
    """Returns the classes' logits, the maps, the findings' logits, an outline, and profusion.

    The outline says which fine cells belong to an opacity. It means something only near one.
    Profusion is each patch's level of small opacities, in subcategories above 0/0.

    Its input stacks each branch's map, of the given `widths`, and then the patches' roles.
    Only patches are pooled, since a summary of the whole image would carry the hospital with it.
    """

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.widths = list(widths)
        self.fusion: nn.Module
        if len(widths) == 2:
            self.fusion = AdaptiveFusion(widths[0], widths[1], _WIDTH)
        else:
            self.fusion = conv_bn_relu(widths[0], _WIDTH, 1)
        self.places = nn.Parameter(torch.zeros(1, _WIDTH, GRID // 2, GRID // 2))
        self.neighbours = nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1, groups=_WIDTH)
        self.maps = nn.Conv2d(_WIDTH, _MAPS, 1)
        self.outline = nn.Sequential(
            nn.Conv2d(_WIDTH, _OUTLINE_WIDTH, 1),
            nn.GELU(),
            nn.Conv2d(_OUTLINE_WIDTH, OUTLINE_CELLS**2, 3, padding=1),
            nn.PixelShuffle(OUTLINE_CELLS),
        )
        self.profusion = nn.Conv2d(_WIDTH, 1, 1)
        self.kinds = nn.Sequential(
            nn.Linear(2 * _WIDTH, _WIDTH), nn.GELU(), nn.Linear(_WIDTH, _KINDS)
        )
        # Most patches are healthy even in a sick lung, so a film's logit lies above its patches'.
        nn.init.constant_(self.maps.get_parameter("bias"), -4.0)
        self.film_bias = nn.Parameter(torch.tensor([3.5] + [1.5] * len(LEARNT_FINDINGS)))

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        *branches, roles = torch.split(x, [*self.widths, 1], 1)
        fused = self.fusion(*branches)
        fused = fused + functional.interpolate(self.places, fused.shape[2:], mode="bilinear")
        hidden = functional.gelu(fused + self.neighbours(fused))
        is_pooled = roles > SEEN
        maps = torch.where(is_pooled, self.maps(hidden).float(), LEFT_OUT)
        pooled_count = is_pooled.float().sum((2, 3)).clamp(min=1)
        film = soft_maximum(maps, is_pooled) + self.film_bias
        of_lesions = _weighted_mean(hidden, maps[:, :1].flatten(2).softmax(2))
        of_chest = _weighted_mean(hidden, is_pooled.float().flatten(2) / pooled_count[..., None])
        kinds = self.kinds(torch.cat([of_lesions, of_chest], 1)).float()
        dust = (self.outline(hidden).float(), self.profusion(hidden).float())
        return self._class_logits(film, kinds), maps, film[:, 1:], *dust

    def _class_logits(self, film: Tensor, kinds: Tensor) -> Tensor:
        """Shares the odds of an abnormality among the classes. A class never changes those odds."""
        # COVID-19 is an airspace disease. Without consolidation, texture alone cannot suggest it.
        has_consolidation = -functional.softplus(-film[:, _CONSOLIDATION : _CONSOLIDATION + 1])
        kinds = torch.cat([kinds[:, :1] + has_consolidation, kinds[:, 1:]], 1)
        sick = film[:, :1] + kinds.log_softmax(1)
        normal = torch.zeros_like(sick[:, :1])
        return torch.cat([sick[:, :1], normal, sick[:, 1:]], 1)


def soft_maximum(maps: Tensor, is_pooled: Tensor) -> Tensor:
    """For each map, the logarithm of the mean odds of the pooled patches."""
    count = is_pooled.float().sum((2, 3)).clamp(min=1)
    return torch.where(is_pooled, maps, LEFT_OUT).flatten(2).logsumexp(2) - count.log()


def _weighted_mean(hidden: Tensor, weights: Tensor) -> Tensor:
    return (hidden.float().flatten(2) * weights).sum(2)
