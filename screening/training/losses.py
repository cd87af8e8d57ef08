"""Loss functions."""

import torch
from torch import Tensor
from torch.nn import functional

from screening.networks.layout import ASPECT_RATIOS, KINDS

IGNORED = -1
_POSITIVE_WEIGHT = 3


def focal_loss(logits: Tensor, labels: Tensor, gamma: float) -> Tensor:
    """AMFNet's Eq. 1 for each film, without its alpha: -(1 - p)^gamma log p."""
    cross_entropy = functional.cross_entropy(logits, labels, reduction="none")
    probability = (-cross_entropy).exp()
    return (1 - probability) ** gamma * cross_entropy


def detection_loss(output: Tensor, kinds: Tensor, offsets: Tensor) -> Tensor:
    """The detector's Eqs. 2 and 3 for one head, per image.

    It is the cross-entropy of every anchor, plus the smooth L1 error of the matched ones.
    """
    grid = torch.unflatten(output, 1, (len(ASPECT_RATIOS), KINDS + 4))
    logits = grid[:, :, :KINDS].transpose(1, 2)
    predicted_offsets = grid[:, :, KINDS:].movedim(2, -1)
    classes = functional.cross_entropy(logits, kinds.long(), ignore_index=IGNORED, reduction="none")
    is_matched = kinds > 0
    places = functional.smooth_l1_loss(
        predicted_offsets[is_matched], offsets[is_matched], reduction="sum", beta=0.2
    )
    weighted = torch.where(is_matched, _POSITIVE_WEIGHT * classes, classes)
    return (weighted.sum() + places) / len(output)


def zone_loss(levels: Tensor, zones: Tensor, bounds: Tensor) -> Tensor:
    """Per image, how far the mean of a zone's worse half lies outside a reader's bounds."""
    ranked = levels.masked_fill(~zones, -torch.inf).flatten(1).sort(descending=True).values
    halves = (zones.sum((1, 2)) + 1) // 2
    is_worse = torch.arange(ranked.shape[1], device=ranked.device) < halves[:, None]
    level = torch.where(is_worse, ranked, 0).sum(1) / halves.clamp(min=1)
    nearest_allowed = level.detach().clamp(*bounds.T)
    errors = functional.smooth_l1_loss(level, nearest_allowed, reduction="none", beta=0.7)
    return (errors * (halves > 0)).mean()
