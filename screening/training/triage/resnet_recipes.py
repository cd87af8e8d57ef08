"""Trains the paper's network, with ResNet-50: as the paper does, or for use at new hospitals."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from screening.analysis.findings import LABELS
from screening.analysis.lungs import standardised
from screening.analysis.triage_input import network_input
from screening.evaluation.dataset import Example, Warn, in_split, read_chests, require
from screening.evaluation.triage_thresholds import fit_thresholds, triage_figures
from screening.imaging.radiograph import from_bytes, resized, to_bytes
from screening.networks.amfnet import AMFNet
from screening.networks.layout import AMFNET_PX
from screening.runtime.eager import best_device
from screening.runtime.runner import Outputs, Runner
from screening.training.augment import pick
from screening.training.loop import Batch, Figures, Task
from screening.training.losses import focal_loss
from screening.training.pretrained import load_pretrained
from screening.training.triage.films import load_chests
from screening.training.triage.views import USUAL_MIX, Views

_TRUNK_BOOST = 6.0
"""These ImageNet filters are ten times the usual size, so the usual step would hardly turn them."""
_FROZEN = ("resnet.conv1", "resnet.bn1", "resnet.layer1")
"""ImageNet's edge filters serve as they are, and these layers are the dearest to train."""
_FROZEN_TO_FINE_TUNE = (*_FROZEN, "resnet.layer2", "mfnet")


class _ResNetTask(Task):
    """What both recipes share."""

    build = AMFNet
    int8_tolerance = 0.6
    """Beyond this, so many films are close calls and are run again that nothing is gained."""

    def __init__(self, val: Sequence[Example], unet: Runner, imagenet: str, warn: Warn) -> None:
        self.imagenet = imagenet
        self.held_out = [
            (example, network_input(chest, self.options))
            for example, chest in read_chests(val, unet, "Framing val films", warn)
        ]

    def initialise(self, network: nn.Module) -> None:
        assert isinstance(network, AMFNet)
        if network.resnet:
            load_pretrained(network.resnet, self.imagenet)

    def boost(self, name: str, parameter: Tensor) -> float:
        return _TRUNK_BOOST if name.startswith("resnet.") and parameter.dim() > 1 else 1.0

    def prepare(self, network: nn.Module) -> None:
        network.train()
        for name, module in network.named_modules():
            if name in (_FROZEN_TO_FINE_TUNE if self.fine_tuning else _FROZEN):
                module.requires_grad_(False).eval()

    def int8_gap(self, exact: Outputs, rough: Outputs) -> float:
        return float(np.ptp(exact[0] - rough[0]))

    def validate(self, runner: Runner) -> tuple[Figures, Figures]:
        examples = [example for example, _ in self.held_out]
        outputs = runner([image for _, image in self.held_out])
        logits = np.stack([each[0] for each in outputs])
        thresholds = fit_thresholds(examples, logits)
        return triage_figures(examples, logits, thresholds), thresholds


class PaperRecipe(_ResNetTask):
    """The paper's method: the whole film, a flip, and focal loss weighted by inverse frequency."""

    def __init__(
        self, examples: Sequence[Example], unet: Runner, branches: str, imagenet: str, warn: Warn
    ) -> None:
        self.options = {"branches": branches, "whole_film": True, "peak": 0.0}
        super().__init__(in_split(examples, "val"), unet, imagenet, warn)
        chests = read_chests(in_split(examples, "train"), unet, "Framing films", warn)
        films = [
            (to_bytes(resized(chest.film.pixels, AMFNET_PX, AMFNET_PX)), str(example.label))
            for example, chest in chests
        ]
        self.films = require(films, "labelled `train` film")
        counts = Counter(label for _, label in films)
        alpha = [len(films) / len(counts) / max(counts[label], 1) for label in LABELS]
        self.alpha = torch.tensor(alpha, device=best_device())

    def sample(self, rng: Generator, progress: float) -> dict[str, Any]:
        grey, label = pick(rng, self.films)
        if rng.random() < 0.5:
            grey = grey[:, ::-1]
        return {"image": standardised(from_bytes(grey)), "label": LABELS.index(label)}

    def loss(self, outputs: tuple[Tensor, ...], batch: Batch) -> Tensor:
        labels = batch["label"]
        return (self.alpha[labels] * focal_loss(outputs[0], labels, gamma=2.0)).mean()


class ResNetRecipe(_ResNetTask):
    """The paper's network on the views that the shipped one learns from."""

    def __init__(
        self, examples: Sequence[Example], unet: Runner, branches: str, imagenet: str, warn: Warn
    ) -> None:
        self.options = {"branches": branches, "whole_film": False, "peak": 0.5}
        super().__init__(in_split(examples, "val"), unet, imagenet, warn)
        self.views = Views(load_chests(in_split(examples, "train"), unet, warn), USUAL_MIX)

    def sample(self, rng: Generator, progress: float) -> dict[str, Any]:
        view = self.views.draw(rng)
        grey = np.ascontiguousarray(view["image"][..., 0])
        return {"image": resized(grey, AMFNET_PX, AMFNET_PX), "label": view["label"]}

    def loss(self, outputs: tuple[Tensor, ...], batch: Batch) -> Tensor:
        return focal_loss(outputs[0], batch["label"], gamma=1.0).mean()
