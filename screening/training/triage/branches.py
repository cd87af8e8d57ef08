"""Trains each branch of the shipped AMFNet on its own, under a head that is then thrown away."""

import re
from collections.abc import Sequence
from typing import Any

from numpy.random import Generator
from torch import Tensor, nn

from screening.networks.dino_amfnet import DEPTH, DinoAMFNet
from screening.networks.layout import GRID
from screening.networks.vit import VisionTransformer
from screening.training.loop import Batch, Lesson
from screening.training.pretrained import load_pretrained
from screening.training.triage.films import KeptChest
from screening.training.triage.losses import Emphasis, patch_loss
from screening.training.triage.views import Mix, Views

_EMPHASIS = Emphasis(abnormal=1.0, kind=0.5, findings=0.4, twins=0.4, head_start=2.0)
"""The branches learn mostly from places, which carry over to a new hospital best."""
_SMALL_GRID = 16
_TWINS_FROM = 0.72
"""Twins halve the number of films in a batch, so only the last steps use them."""
_FROZEN_BLOCKS = 2
_LAYER_DECAY = 0.85
_NEW_LAYER_BOOST = 20.0


class _BranchLesson(Lesson):
    """Early steps learn as much from small views, which cost half as much."""

    build = DinoAMFNet
    mix: Mix
    small_views_until: float

    def __init__(self, branch: str, chests: Sequence[KeptChest]) -> None:
        self.options = {"patch_branches": [branch]}
        self.views = Views(chests, self.mix)

    def sample(self, rng: Generator, progress: float) -> dict[str, Any]:
        grid = _SMALL_GRID if progress < self.small_views_until else GRID
        return self.views.draw(rng, grid)

    def loss(self, outputs: tuple[Tensor, ...], batch: Batch) -> Tensor:
        return patch_loss(outputs, batch, _EMPHASIS)


class DinoLesson(_BranchLesson):
    """Adapts DINOv2 to chest films. Its early layers serve for any picture, and so move least."""

    mix = Mix(healthy=0.27, painted=0.23, sick=0.5)
    small_views_until = 0.5
    warm_up = 0.08

    def __init__(self, chests: Sequence[KeptChest], pretrained: str) -> None:
        super().__init__("dinov2", chests)
        self.pretrained = pretrained

    def samples(self, rng: Generator, progress: float, count: int) -> list[dict[str, Any]]:
        if progress < _TWINS_FROM:
            return super().samples(rng, progress, count)
        return [view for _ in range(count // 2) for view in self.views.draw_twins(rng)[1]]

    def initialise(self, network: nn.Module) -> None:
        load_pretrained(_vit_of(network), self.pretrained)

    def prepare(self, network: nn.Module) -> None:
        network.train()
        vit = _vit_of(network).requires_grad_(False)
        vit.blocks[_FROZEN_BLOCKS:].requires_grad_(True)
        vit.norm.requires_grad_(True)

    def boost(self, name: str, parameter: Tensor) -> float:
        block = re.search(r"vit\.blocks\.(\d+)", name)
        return _LAYER_DECAY ** (DEPTH - 1 - int(block[1])) if block else _NEW_LAYER_BOOST


class MFNetLesson(_BranchLesson):
    """MFNet has no pretraining, and from labels alone it would learn the hospital.

    So it sees healthy films only, and learns to find the lesions that are painted into them.
    """

    mix = Mix(healthy=0.15, painted=0.85, sick=0.0)
    small_views_until = 0.0

    def __init__(self, chests: Sequence[KeptChest]) -> None:
        super().__init__("mfnet", chests)


def _vit_of(network: nn.Module) -> VisionTransformer:
    vit = network.get_submodule("branches.dinov2.vit")
    assert isinstance(vit, VisionTransformer)
    return vit
