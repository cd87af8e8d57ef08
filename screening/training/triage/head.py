"""Trains the fusion and the head of the shipped AMFNet, on its branches' cached features."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from screening.imaging.radiograph import Array
from screening.networks.dino_amfnet import BRANCHES
from screening.networks.patch_head import LEFT_OUT, PatchHead
from screening.runtime.eager import EagerRunner, as_batch, best_device, trained
from screening.runtime.runner import Outputs
from screening.runtime.weights import Weights
from screening.training.loop import Batch, Lesson
from screening.training.triage.losses import Emphasis, patch_loss

BOTH = tuple(BRANCHES)
_EMPHASIS = Emphasis(abnormal=3.0, kind=3.0, findings=1.0, twins=1.5, head_start=1.0)
_DROPPED_CHANNELS = 0.15
_SMALLEST_GROUP = 150
"""A group of fewer views is not drawn any more often, or the head would learn them by heart."""
_MEMORY_WEIGHT = 0.3


class HeadLesson(Lesson):
    """Learns from the `usable` rows of the cached views, with the features of some `branches`.

    Views of a rare source and class are drawn more often, so that every class is learnt.
    """

    build = PatchHead
    warm_up = 0.1

    def __init__(self, views: Batch, usable: Array, branches: Sequence[str] = BOTH) -> None:
        self.options = {"widths": [BRANCHES[name].width for name in branches]}
        self.views = views
        self.usable = usable
        self.channels = _channels(branches)
        groups = np.column_stack([views["source"], views["label"]])[usable]
        _, group, sizes = np.unique(groups, axis=0, return_inverse=True, return_counts=True)
        weights = np.maximum(sizes[group], _SMALLEST_GROUP) ** -0.5
        self._cumulative = np.cumsum(weights / weights.sum())

    def samples(self, rng: Generator, progress: float, count: int) -> list[dict[str, Any]]:
        return [view for _ in range(count // 2) for view in self._twins(rng)]

    def sample(self, rng: Generator, progress: float) -> dict[str, Any]:
        return self._twins(rng)[0]

    def _twins(self, rng: Generator) -> list[dict[str, Any]]:
        drawn = int(self.usable[np.searchsorted(self._cumulative[:-1], rng.random())])
        first = drawn - drawn % 2
        features = self.views["image"][first : first + 2][..., self.channels].float()
        # Dropping whole channels keeps the head from leaning on one that a hospital moves.
        is_kept = rng.random(features.shape[-1] - 1) > _DROPPED_CHANNELS
        features[..., :-1] *= torch.from_numpy(is_kept) / (1 - _DROPPED_CHANNELS)
        return [
            {name: values[row] for name, values in self.views.items()} | {"image": image}
            for row, image in enumerate(features, start=first)
        ]

    def loss(self, outputs: tuple[Tensor, ...], batch: Batch) -> Tensor:
        return patch_loss(outputs, batch, _EMPHASIS)


class FineTuningLesson(HeadLesson):
    """Goes on from a `parent` head, and keeps close to its maps.

    A site's films show few kinds of disease, and the head must not forget the others.
    """

    def __init__(self, views: Batch, parent: Weights) -> None:
        super().__init__(views, np.arange(len(views["image"])))
        self.parent = trained(PatchHead, parent).to(best_device())

    def prepare(self, network: nn.Module) -> None:
        # The batch norms keep the parent's statistics, which a few films would only unsettle.
        network.eval()

    def loss(self, outputs: tuple[Tensor, ...], batch: Batch) -> Tensor:
        parent_logits, parent_maps, _, *parent_dust = self.parent(as_batch(batch["image"]))
        logits, maps, _, *dust = outputs
        is_pooled = parent_maps != LEFT_OUT
        drift = (maps - parent_maps)[is_pooled].square().mean()
        drift = drift + (logits - parent_logits).square().mean() / 4
        for output, of_parent in zip(dust, parent_dust, strict=True):
            drift = drift + (output - of_parent).square().mean()
        total: Tensor = super().loss(outputs, batch) + _MEMORY_WEIGHT * drift
        return total


def head_outputs(head: Weights, features: Tensor, branches: Sequence[str] = BOTH) -> list[Outputs]:
    """What the network gives for each film, from the film's features."""
    runner = EagerRunner(PatchHead, head)
    channels = _channels(branches)
    return [runner([film[..., channels].float().numpy()])[0] for film in features]


def _channels(branches: Sequence[str]) -> slice | list[int]:
    """Where these branches lie among the cached channels. The roles, last of all, always come."""
    if tuple(branches) == BOTH:
        return slice(None)
    owners = [name for name, branch in BRANCHES.items() for _ in range(branch.width)]
    return [*(index for index, owner in enumerate(owners) if owner in branches), len(owners)]
