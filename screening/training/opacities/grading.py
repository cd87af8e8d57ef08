"""Teaches the detector a site's scale of profusion, from its readers' grades.

Only the last layers of the profusion head learn. Their input is computed once for each film.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from screening.analysis.opacities import detector_input, lung_field
from screening.analysis.staging import in_each_zone, zone_level
from screening.evaluation.dataset import Example, Warn, read_chests, require
from screening.evaluation.grades import zone_bounds
from screening.evaluation.opacity_thresholds import Graded, Signs, fit_to_grades, grading_error
from screening.imaging.radiograph import Array
from screening.networks.detector import GradingLayers, OpacityDetector
from screening.runtime.eager import EagerRunner, as_batch, best_device, trained
from screening.runtime.runner import Runner
from screening.runtime.weights import Weights, save_weights
from screening.standards.classification import Classification
from screening.standards.reading import Zone
from screening.training import loop
from screening.training.augment import pick
from screening.training.losses import zone_loss
from screening.training.opacities.crops import COARSEST_BACKGROUND_MM

_CELLS_PER_SAMPLE = 64
_UNSCALED = {"profusion_offset": 0.0, "profusion_scale": 1.0}


@dataclass(frozen=True)
class _Film:
    """A graded film. Each zone that was found has a row of features for each of its cells."""

    split: str
    grades: Classification
    features: dict[Zone, Array]

    def judged_by(self, layers: Runner) -> Graded:
        levels = dict.fromkeys(Zone, 0.0)
        for zone, cells in self.features.items():
            [[graded]] = layers([cells[None].astype(np.float32)])
            levels[zone] = zone_level(graded.ravel())
        return Signs(np.array(list(levels.values())), large=0), self.grades


class _GradingLesson(loop.Lesson):
    """Where a reader graded a whole film, the `earlier` layers say which zones are worst."""

    build = GradingLayers

    def __init__(self, films: Sequence[_Film], earlier: Runner) -> None:
        self._zones = []
        for film in films:
            signs, grades = film.judged_by(earlier)
            bounds = dict(zip(Zone, zone_bounds(grades, signs.levels), strict=True))
            self._zones += [(cells, bounds[zone]) for zone, cells in film.features.items()]

    def prepare(self, network: torch.nn.Module) -> None:
        # The batch norms keep their statistics, which a few films would only unsettle.
        network.eval()

    def sample(self, rng: Generator, progress: float) -> dict[str, Any]:
        cells, bounds = pick(rng, self._zones)
        chosen = cells[rng.integers(len(cells), size=_CELLS_PER_SAMPLE)]
        return {"image": chosen[None].astype(np.float32), "bounds": bounds.astype(np.float32)}

    def loss(self, outputs: tuple[Tensor, ...], batch: loop.Batch) -> Tensor:
        levels = outputs[0][:, 0]
        return zone_loss(levels, torch.ones_like(levels, dtype=torch.bool), batch["bounds"])


def learn_grades(
    examples: Sequence[Example],
    unet: Runner,
    parent: Weights,
    schedule: loop.Schedule,
    output: Path,
    warn: Warn,
) -> loop.Figures:
    """Writes the parent's detector, tuned to the `train` films' grades, and returns its figures."""
    films = list(_graded_films(examples, unet, parent, warn))
    wanted = f"graded film with pixels of {COARSEST_BACKGROUND_MM} mm or finer"
    training = require([film for film in films if film.split == "train"], f"`train` {wanted}")
    held_out = require([film for film in films if film.split == "val"], f"`val` {wanted}")
    start = {name: parent.tensors[name] for name in GradingLayers().state_dict()}
    lesson = _GradingLesson(training, EagerRunner(GradingLayers, Weights(start, {})))
    checkpoint = output.with_name(loop.CHECKPOINT)
    tuned = loop.learn(lesson, schedule, checkpoint, start=start)
    layers = EagerRunner(GradingLayers, tuned)
    graded = [film.judged_by(layers) for film in training]
    thresholds = parent.thresholds | fit_to_grades(graded, _UNSCALED, move_offset=True)
    error = grading_error([film.judged_by(layers) for film in held_out], thresholds)
    figures = {"grading_error": error}
    weights = replace(
        parent,
        tensors=parent.tensors | tuned.tensors,
        thresholds=thresholds,
        training=tuned.training | {"val": figures},
    )
    save_weights(output, weights)
    checkpoint.unlink()
    return figures


@torch.no_grad()
def _graded_films(
    examples: Sequence[Example], unet: Runner, parent: Weights, warn: Warn
) -> Iterator[_Film]:
    detector = trained(OpacityDetector, parent).to(best_device())
    assert isinstance(detector, OpacityDetector)
    graded = [each for each in examples if each.grades and each.split != "test"]
    for example, chest in read_chests(graded, unet, "Reading graded films", warn):
        if example.grades and chest.pixel_mm <= COARSEST_BACKGROUND_MM and not chest.is_child:
            field = lung_field(chest)
            image = torch.from_numpy(detector_input(field)).to(best_device())
            texture = detector.grading_input(as_batch(image[None]))[0].half().cpu().numpy()
            by_zone = in_each_zone(field, texture.transpose(1, 2, 0))
            yield _Film(example.split, example.grades, by_zone)
