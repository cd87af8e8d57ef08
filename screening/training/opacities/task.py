"""Trains the opacity detector on simulated disease, real boxed masses, and readers' grades."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from screening.analysis.opacities import detail_enhanced
from screening.analysis.staging import zone_level
from screening.evaluation.dataset import Example, Warn, in_split, require
from screening.evaluation.grades import UNBOUNDED, zone_bounds
from screening.evaluation.metrics import auc
from screening.evaluation.opacity_thresholds import (
    Graded,
    can_move_offset,
    fit_to_grades,
    fit_to_healthy,
    grading_error,
    signs_of,
)
from screening.imaging.radiograph import Array, resized, to_bytes
from screening.networks.anchors import LARGE_LEVEL, encode
from screening.networks.detector import OpacityDetector
from screening.networks.layout import PROFUSION_STRIDE, STRIDES
from screening.runtime.runner import Outputs, Runner
from screening.standards.reading import Zone
from screening.training.augment import film_scan, log_uniform, pick, shrunk, vendor_processing
from screening.training.loop import Batch, Figures, Task
from screening.training.losses import IGNORED, detection_loss, zone_loss
from screening.training.opacities.crops import (
    COARSEST_BACKGROUND_MM,
    CROP_PX,
    Lungs,
    load_lungs,
    random_crop,
)
from screening.training.simulator.cases import Order, simulate_case
from screening.training.simulator.disease import BOX_LEVEL, HIGHEST_LEVEL, paint

_ENOUGH_TO_FIT = 150
_FILMS_TO_FIT = 600
_FILMS_TO_SIMULATE = 200
_SMALL_SHARE = 0.58
_LARGE_SHARE = 0.16
"""These shares of the healthy crops get small opacities, and a large one."""
_REAL_MASS_SHARE = 0.02
_GRADED_SHARE = 0.3
_BEDSIDE_WEIGHT = 0.3
"""A bedside film has crowded lungs, unlike a worker's, and so is drawn less often."""
_THINNEST_GRADED_LUNG_MM = 30
_UNSURE_MARGIN_PX = 16
_HEALTHY_EXTRA = 1.0
_LEVEL_WEIGHTS = (0.0002, 0.0005, 0.0015, 0.4)
"""Eq. 1's alpha for each head. A crop holds hundreds of small opacities, but one large at most."""


class OpacityTask(Task):
    """Paints disease into crops of real healthy lungs, and adds real masses and graded zones.

    Sick and healthy crops get the same processing afterwards, so that sharpness says nothing of
    disease. Where a reader graded a whole film, the `earlier` detector says which zones are worst.
    """

    build = OpacityDetector
    int8_tolerance = 0.1
    """The tolerance is in subcategories."""

    def __init__(
        self, examples: Sequence[Example], unet: Runner, earlier: Runner, warn: Warn
    ) -> None:
        films = load_lungs(in_split(examples, "train"), unet, "Reading lungs", warn)
        wanted = f"film of a healthy adult with pixels of {COARSEST_BACKGROUND_MM} mm or finer"
        self.healthy = require(_clear(films), f"`train` {wanted}")
        self.with_masses = [film for film in films if len(film.masses)]
        self.graded_zones = list(_graded_zones(films, earlier))
        self.held_out = load_lungs(in_split(examples, "val"), unet, "Reading val lungs", warn)
        self.held_out_healthy = require(_clear(self.held_out), f"`val` {wanted}")

    def sample(self, rng: Generator, progress: float) -> dict[str, Any]:
        film, zone, bounds = self._choose(rng)
        crop, depth_mm, zones = random_crop(film, rng, zone)
        is_clear = film.example.is_clear
        level = log_uniform(rng, 1.2, HIGHEST_LEVEL + 0.5) if rng.random() < _SMALL_SHARE else 0
        masses = int(rng.random() < _LARGE_SHARE)
        is_sick = is_clear and depth_mm.any() and (level or masses)
        painted = paint(rng, crop.pixels, depth_mm, level, masses) if is_sick else crop
        pixels = _filmed(crop.pixels, painted.pixels, film, rng)
        contrast = np.float32(log_uniform(rng, 0.8, 1.25))
        cells = CROP_PX // PROFUSION_STRIDE
        step = PROFUSION_STRIDE // 4
        return {
            "image": detail_enhanced(pixels, *film.contrast) * contrast,
            "levels": resized(painted.levels, cells, cells),
            "known": (resized(depth_mm, cells, cells) > _THINNEST_GRADED_LUNG_MM) & is_clear,
            "zone": zones[step // 2 :: step, step // 2 :: step] == (zone or -1),
            "bounds": bounds.astype(np.float32),
            **_box_targets(painted.boxes, small_known=is_clear, large_known=zone is None),
        }

    def _choose(self, rng: Generator) -> tuple[Lungs, int | None, Array]:
        """A film, and for a graded one a zone's number and the bounds of its level."""
        draw = rng.random()
        if self.graded_zones and draw > 1 - _GRADED_SHARE:
            return pick(rng, self.graded_zones)
        if self.with_masses and draw < _REAL_MASS_SHARE:
            return pick(rng, self.with_masses), None, np.zeros(2)
        return self.healthy[rng.choice(len(self.healthy), p=self._chances)], None, np.zeros(2)

    @cached_property
    def _chances(self) -> Array:
        weights = np.array([_BEDSIDE_WEIGHT if f.example.is_bedside else 1 for f in self.healthy])
        chances: Array = weights / weights.sum()
        return chances

    def loss(self, outputs: tuple[Tensor, ...], batch: Batch) -> Tensor:
        levels = outputs[-1][:, 0]
        errors = functional.smooth_l1_loss(levels, batch["levels"], reduction="none", beta=0.7)
        # Where a poor film leaves doubt, the grade leans to healthy: it is never cleared anyway.
        weights = batch["known"] * (1 + _HEALTHY_EXTRA * (batch["levels"] == 0))
        loss = (errors * weights).sum() / batch["known"].sum().clamp(min=1)
        loss = loss + 2 * zone_loss(levels, batch["zone"], batch["bounds"])
        for level, weight in enumerate(_LEVEL_WEIGHTS):
            loss = loss + weight * detection_loss(
                outputs[level], batch[f"kinds{level}"], batch[f"offsets{level}"]
            )
        return loss

    @cached_property
    def _held_out_painted(self) -> list[Lungs]:
        rng = np.random.default_rng(0)
        films = []
        for film in self.held_out_healthy[:_FILMS_TO_SIMULATE]:
            painted = paint(rng, film.field.pixels, film.depth_mm, level=3, masses=1)
            films.append(_with_painting(film, painted.pixels, rng))
        return films

    def validate(self, runner: Runner) -> tuple[Figures, Figures]:
        seen = [(film, signs_of(film.field, runner)) for film in self.held_out]
        normal = [signs for film, signs in seen if film.example.is_clear]
        simulated = [signs_of(film.field, runner) for film in self._held_out_painted]
        normal_small = [signs.levels.max() for signs in normal]
        normal_large = [signs.large for signs in normal]
        figures = {
            "auc_simulated_small": auc([signs.levels.max() for signs in simulated], normal_small),
            "auc_simulated_large": auc([signs.large for signs in simulated], normal_large),
        }
        # Triage finds the large opacities where it can, so the small ones choose the weights.
        score = figures["auc_simulated_small"]
        real_large = [signs.large for film, signs in seen if len(film.masses)]
        if real_large:
            figures["auc_real_large"] = auc(real_large, normal_large)
        upright = {id(film) for film in _upright(self.held_out_healthy)}
        thresholds = fit_to_healthy([signs for film, signs in seen if id(film) in upright])
        graded = [(signs, film.example.grades) for film, signs in seen if film.example.grades]
        if graded:
            figures["grading_error"] = grading_error(graded, thresholds)
            score -= figures["grading_error"]
        return {"score": score, **figures}, thresholds

    def int8_gap(self, exact: Outputs, rough: Outputs) -> float:
        return abs(zone_level(exact[-1].ravel()) - zone_level(rough[-1].ravel()))

    def final_thresholds(self, runner: Runner, on_val: Figures) -> Figures:
        thresholds = on_val
        if len(_upright(self.held_out_healthy)) < _ENOUGH_TO_FIT:
            # `val` is too small to show a few films in a hundred, and the training films flatter
            # the detector. So the stricter threshold holds.
            films = _upright(self.healthy)[:_FILMS_TO_FIT]
            on_train = fit_to_healthy([signs_of(film.field, runner) for film in films])
            thresholds = {name: max(value, on_train[name]) for name, value in on_val.items()}
        graded = [
            (signs_of(film.field, runner), film.example.grades)
            for film in self.held_out
            if film.example.grades
        ]
        if can_move_offset([grades for _, grades in graded]):
            return thresholds | fit_to_grades(graded, thresholds, move_offset=True)
        simulated = list(self._simulated_cases(runner))
        return thresholds | fit_to_grades(simulated, thresholds, move_offset=False)

    def _simulated_cases(self, runner: Runner) -> Iterable[Graded]:
        rng = np.random.default_rng(1)
        finest_first = sorted(self.held_out_healthy, key=lambda film: film.coarseness)
        for film in finest_first[: _FILMS_TO_SIMULATE // 2]:
            painted, truth = simulate_case(rng, film.field, film.depth_mm, Order(zones=tuple(Zone)))
            yield signs_of(_with_painting(film, painted.pixels, rng).field, runner), truth


class PaperOpacityTask(OpacityTask):
    """The same task with the paper's optimiser, which is SGD at a constant rate."""

    def optimiser(self, groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
        return torch.optim.SGD(groups, momentum=0.9, weight_decay=0.0005)

    def pace(self, progress: float) -> float:
        return 1.0


def _clear(films: Sequence[Lungs]) -> list[Lungs]:
    return [film for film in films if film.example.is_clear]


def _upright(films: Sequence[Lungs]) -> Sequence[Lungs]:
    """The films that set thresholds. Crowded bedside lungs would put them too high for workers."""
    return [film for film in films if not film.example.is_bedside] or films


def _graded_zones(films: Sequence[Lungs], earlier: Runner) -> Iterator[tuple[Lungs, int, Array]]:
    """Each zone of a sick film whose level a reader's grades bound, with its number and bounds."""
    for film in films:
        if not film.example.grades or film.example.is_clear:
            continue
        all_bounds = zone_bounds(film.example.grades, signs_of(film.field, earlier).levels)
        for zone, bounds in enumerate(all_bounds, start=1):
            if np.ptp(bounds) < 2 * UNBOUNDED and zone in film.packed.zones:
                yield film, zone, bounds


def _with_painting(film: Lungs, painted: Array, rng: Generator) -> Lungs:
    pixels = to_bytes(_filmed(film.field.pixels, painted, film, rng))
    return replace(film, packed=replace(film.packed, pixels=pixels))


def _filmed(before: Array, after: Array, film: Lungs, rng: Generator) -> Array:
    """The painted pixels, no sharper than the film under them, after a vendor or a scanner."""
    rows, columns = before.shape
    if film.coarseness > 1.3 and after is not before:
        after = before + resized(shrunk(after - before, film.coarseness), columns, rows)
    if rng.random() < 0.25:
        return film_scan(after, rng)
    return vendor_processing(after, rng, coarsest=2.4 if rng.random() < 0.85 else 4.5)


def _box_targets(boxes: Array, *, small_known: bool, large_known: bool) -> dict[str, Array]:
    """The kinds and offsets that each head should give.

    A real film may hold opacities that no one boxed, so it does not teach the heads that would find
    them.
    """
    targets = {}
    for level, stride in enumerate(STRIDES):
        chosen = boxes[boxes[:, BOX_LEVEL] == level]
        kinds, offsets = encode(chosen[:, :4], chosen[:, 4], level, CROP_PX)
        is_known = large_known if level == LARGE_LEVEL else small_known
        unsure = np.full(kinds.shape[1:], not is_known)
        if level == LARGE_LEVEL:
            centres = (np.arange(len(unsure)) + 0.5) * stride
            for x, y, width, height in chosen[:, :4]:
                near_rows = abs(centres - y) < height / 2 + _UNSURE_MARGIN_PX
                near_columns = abs(centres - x) < width / 2 + _UNSURE_MARGIN_PX
                unsure |= near_rows[:, None] & near_columns
        targets[f"offsets{level}"] = offsets
        targets[f"kinds{level}"] = np.where(unsure & ~kinds.any(0), IGNORED, kinds)
    return targets
