"""Loss functions."""

import torch
from torch import Tensor
from torch.nn import functional

from screening.networks.layout import ASPECT_RATIOS, KINDS

IGNORED = -1
_POSITIVE_WEIGHT = 3


def focal_loss(logits: Tensor, labels: Tensor, gamma: float) -> Tensor:
    """AMFNet's Eq. 1 for each film, without its alpha: -(1 - p)^gamma log p."""
    surprise = functional.cross_entropy(logits, labels, reduction="none")
    return (1 - (-surprise).exp()) ** gamma * surprise


def detection_loss(output: Tensor, kinds: Tensor, offsets: Tensor) -> Tensor:
    """The detector's Eqs. 2 and 3 for one head, per image: cross-entropy, plus smooth L1 on the matched anchors."""
    grid = torch.unflatten(output, 1, (len(ASPECT_RATIOS), KINDS + 4))
    weights = output.new_tensor([1] + [_POSITIVE_WEIGHT] * (KINDS - 1))
    logits = grid[:, :, :KINDS].transpose(1, 2)
    classes = functional.cross_entropy(logits, kinds, weights, ignore_index=IGNORED, reduction="sum")
    matched = kinds > 0
    places = functional.smooth_l1_loss(
        grid[:, :, KINDS:].movedim(2, -1)[matched], offsets[matched], reduction="sum", beta=0.2
    )
    return (classes + places) / len(output)


def zone_loss(levels: Tensor, zones: Tensor, bounds: Tensor) -> Tensor:
    """Per image, how far the mean of a zone's worse half lies outside a reader's bounds."""
    loss = levels.new_zeros(())
    for cells, zone, (low, high) in zip(levels, zones, bounds, strict=True):
        if zone.any():
            level = cells[zone].topk((int(zone.sum()) + 1) // 2).values.mean()
            loss = loss + functional.smooth_l1_loss(level, level.detach().clamp(low, high), beta=0.7)
    return loss / len(levels)
