"""Trains the opacity detector on simulated disease in real healthy lungs, and on real boxed masses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from screening.analysis.anchors import LARGE_LEVEL, MM_PER_PX, ROUNDED, encode
from screening.analysis.lungs import Chest
from screening.analysis.opacities import (
    LungField,
    contrast_range,
    detail_enhanced,
    lung_field,
)
from screening.analysis.runtime import Runner
from screening.imaging.radiograph import Array, from_bytes, resized, to_bytes
from screening.networks.detector import PROFUSION_STRIDE, STRIDES, OpacityDetector
from screening.training.augment import log_uniform, pick, vendor_processing
from screening.training.dataset import Example, Mark, Warn, in_split, read_chests, require
from screening.training.loop import Batch, Figures, Task
from screening.training.losses import IGNORED, detection_loss
from screening.training.metrics import auc
from screening.training.opacity_thresholds import fit_thresholds, worst_signs
from screening.training.simulator.disease import HIGHEST_LEVEL, Painted, healthy, paint
from screening.training.simulator.masses import random_point
from screening.training.simulator.nodules import lung_depth_mm

CROP_PX = 384
_COARSEST_BACKGROUND_MM = 1.0
_SMALLEST_REAL_MASS_MM = 18
"""Boxes are drawn loosely, so a smaller one may hold an opacity under 10 mm."""
_FILMS_TO_FIT = 1000
_HEALTHY_EXTRA = 1.5
_LEVEL_WEIGHTS = (0.0002, 0.0005, 0.0015, 0.2)
"""Eq. 1's alpha for each head. A crop holds hundreds of small opacities, and one large one at most."""


@dataclass(frozen=True)
class _Lungs:
    """`field.pixels` is 8-bit here, to save memory. `masses` are real ones, as `Painted.boxes`."""

    field: LungField
    depth_mm: Array
    coarseness: float
    contrast: tuple[float, float]
    masses: Array


def _load(examples: Sequence[Example], unet: Runner, description: str, warn: Warn) -> list[_Lungs]:
    loaded = []
    for example, chest in read_chests([e for e in examples if e.is_healthy_adult or e.marks], unet, description, warn):
        if chest.pixel_mm > _COARSEST_BACKGROUND_MM or (example.marks and chest.corrections):
            continue
        field = lung_field(chest)
        masses = _mass_boxes(example.marks, chest, field)
        if min(field.pixels.shape) >= CROP_PX and (len(masses) or not example.marks):
            packed, depth_mm = replace(field, pixels=to_bytes(field.pixels)), lung_depth_mm(field.zones, 4 * MM_PER_PX)
            loaded.append(_Lungs(packed, depth_mm, chest.pixel_mm / MM_PER_PX, contrast_range(field.pixels), masses))
    return loaded


def _mass_boxes(marks: Sequence[Mark], chest: Chest, field: LungField) -> Array:
    boxes = []
    for mark in marks:
        width, height = mark.width * chest.spacing.x_mm, mark.height * chest.spacing.y_mm
        x = (mark.x - chest.film.margins.left) * chest.spacing.x_mm - field.left_mm
        y = (mark.y - chest.film.margins.top) * chest.spacing.y_mm - field.top_mm
        box = np.array([x + width / 2, y + height / 2, width, height]) / MM_PER_PX
        if (
            mark.label in ("mass", "nodule")
            and max(width, height) >= _SMALLEST_REAL_MASS_MM
            and field.zone_at(*box[:2])
        ):
            boxes.append([*box, ROUNDED, LARGE_LEVEL])
    return np.array(boxes).reshape(-1, 6)


class OpacityTask(Task):
    """Sick and healthy crops get the same processing afterwards, so that sharpness says nothing of disease."""

    build = OpacityDetector

    def __init__(self, examples: Sequence[Example], unet: Runner, warn: Warn) -> None:
        films = _load(in_split(examples, "train"), unet, "Reading lungs", warn)
        wanted = f"film of a healthy adult with pixels of {_COARSEST_BACKGROUND_MM} mm or finer"
        self.healthy = require([film for film in films if not len(film.masses)], f"`train` {wanted}")
        self.with_masses = [film for film in films if len(film.masses)]
        self.held_out = _load(in_split(examples, "val"), unet, "Reading val lungs", warn)
        require([film for film in self.held_out if not len(film.masses)], f"`val` {wanted}")

    def sample(self, rng: Generator, progress: float) -> dict[str, Any]:
        real = bool(self.with_masses) and rng.random() < 0.06
        pool = self.with_masses if real else self.healthy
        film = pick(rng, pool)
        crop, depth_mm = _crop(film, rng)
        level = log_uniform(rng, 1.2, HIGHEST_LEVEL + 0.5) if rng.random() < 0.5 else 0
        masses = int(rng.random() < (0.4 if level else 0.35))
        sick = not real and depth_mm.any() and (level or masses)
        painted = paint(rng, crop.pixels, depth_mm, level, masses) if sick else crop
        pixels = _filmed(crop.pixels, painted.pixels, film, rng)
        cells = (CROP_PX // PROFUSION_STRIDE,) * 2
        return {
            "image": detail_enhanced(pixels, *film.contrast) * np.float32(log_uniform(rng, 0.8, 1.25)),
            "levels": resized(painted.levels, *cells),
            "graded": (resized(depth_mm, *cells) > 30) & (not real),
            **_box_targets(painted.boxes, is_real=real),
        }

    def loss(self, outputs: tuple[Tensor, ...], batch: Batch) -> Tensor:
        errors = functional.smooth_l1_loss(outputs[-1][:, 0], batch["levels"], reduction="none", beta=0.7)
        # Where a poor film leaves doubt, the grade should lean to healthy: such a film is never cleared anyway.
        weights = batch["graded"] * (1 + _HEALTHY_EXTRA * (batch["levels"] == 0))
        loss = (errors * weights).sum() / batch["graded"].sum().clamp(min=1)
        for level, weight in enumerate(_LEVEL_WEIGHTS):
            loss = loss + weight * detection_loss(outputs[level], batch[f"kinds{level}"], batch[f"offsets{level}"])
        return loss

    def validate(self, runner: Runner) -> tuple[Figures, Figures]:
        rng = np.random.default_rng(0)
        normal, simulated, real = (list[tuple[float, float]]() for _ in range(3))
        for film in self.held_out:
            pixels = from_bytes(film.field.pixels)
            (real if len(film.masses) else normal).append(_worst(film, pixels, runner))
            if not len(film.masses):
                painted = paint(rng, pixels, film.depth_mm, level=3, masses=1)
                simulated.append(_worst(film, _filmed(pixels, painted.pixels, film, rng), runner))
        (levels, confidences), sick = np.array(normal).T, np.array(simulated).T
        figures = {"auc_simulated_small": auc(sick[0], levels), "auc_simulated_large": auc(sick[1], confidences)}
        if real:
            figures["auc_real_large"] = auc(np.array(real)[:, 1], confidences)
        # `val` is too small to show one film in a hundred, and the training films flatter: the stricter one holds.
        trained_on = [_worst(film, from_bytes(film.field.pixels), runner) for film in self.healthy[:_FILMS_TO_FIT]]
        on_val, on_train = fit_thresholds(normal), fit_thresholds(trained_on)
        thresholds = {name: max(value, on_train[name]) for name, value in on_val.items()}
        return {"score": float(np.mean(list(figures.values()))), **figures}, thresholds


def _worst(film: _Lungs, pixels: Array, runner: Runner) -> tuple[float, float]:
    return worst_signs(replace(film.field, pixels=pixels), runner)


def _crop(film: _Lungs, rng: Generator) -> tuple[Painted, Array]:
    """A square of lung, mirrored half of the time, with its real masses and its depth map."""
    if len(film.masses):
        centre = film.masses[rng.integers(len(film.masses)), 1::-1] + rng.uniform(-130, 130, 2)
    else:
        centre = np.array(random_point(rng, film.field.zones)) * 4
    scale = log_uniform(rng, 0.87, 1.15)
    corner = (centre - CROP_PX / scale / 2).clip(0, np.maximum(np.array(film.field.pixels.shape) - CROP_PX / scale, 0))
    matrix = np.array([[scale, 0, -scale * corner[1]], [0, scale, -scale * corner[0]]])
    if rng.random() < 0.5:
        matrix[0] = (0, 0, CROP_PX) - matrix[0]
    size = (CROP_PX, CROP_PX)
    grey = cv2.warpAffine(film.field.pixels, matrix, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    depth_mm = cv2.warpAffine(film.depth_mm, matrix / (1, 1, 4), (CROP_PX // 4, CROP_PX // 4))
    masses = film.masses.copy()
    masses[:, :2], masses[:, 2:4] = masses[:, :2] @ matrix[:, :2].T + matrix[:, 2], masses[:, 2:4] * scale
    return replace(healthy(from_bytes(grey), depth_mm), boxes=masses), depth_mm


def _filmed(before: Array, after: Array, film: _Lungs, rng: Generator) -> Array:
    """Painted disease must be no sharper than the film under it. A vendor's processing then follows."""
    rows, columns = before.shape
    if film.coarseness > 1.3 and after is not before:
        coarse = resized(after - before, round(columns / film.coarseness), round(rows / film.coarseness))
        after = before + resized(coarse, columns, rows)
    return vendor_processing(after, rng, coarsest=2.4 if rng.random() < 0.85 else 4.5)


def _box_targets(boxes: Array, *, is_real: bool) -> dict[str, Array]:
    """A real film may hold small opacities that no one boxed, so it teaches the large head alone."""
    targets = {}
    for level, stride in enumerate(STRIDES):
        chosen = boxes[boxes[:, 5] == level]
        kinds, targets[f"offsets{level}"] = encode(chosen[:, :4], chosen[:, 4], level, CROP_PX)
        unsure = np.full(kinds.shape[1:], is_real and level != LARGE_LEVEL)
        if level == LARGE_LEVEL:
            centres = (np.arange(len(unsure)) + 0.5) * stride
            for x, y, width, height in chosen[:, :4]:
                unsure |= (abs(centres - y) < height / 2 + 16)[:, None] & (abs(centres - x) < width / 2 + 16)
        targets[f"kinds{level}"] = np.where(unsure & ~kinds.any(0), IGNORED, kinds)
    return targets
