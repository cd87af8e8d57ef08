"""Random views of the kept chests, each with its targets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from screening.analysis.findings import LABELS
from screening.analysis.triage_input import MARGIN, MASK_PX_PER_PATCH, patch_input
from screening.imaging.radiograph import Array, from_bytes, resized
from screening.networks.layout import GRID, LEARNT_FINDINGS, OUTLINE_CELLS, PATCH_PX
from screening.training.augment import (
    clutter,
    log_uniform,
    random_affine,
    shrunk,
    vendor_processing,
)
from screening.training.triage.films import (
    CONTEXT,
    CONTEXT_PX,
    KeptChest,
    are_one_sided,
    sampling_weights,
)
from screening.training.triage.painting import paint_lesion
from screening.training.triage.targets import UNKNOWN, as_targets, finding_targets

_FRAMED_PX = GRID * PATCH_PX
_UNPROCESSED_SHARE = 0.25
_COARSEST = 1.6
"""A view may lose resolution by up to this factor, whatever its class."""
_REDUCED_TWIN_SHARE = 0.4
_NUDGE_PX = 3
"""The lungs are found a little differently in each copy of a film, which moves the frame."""
_PAINTED_POOL = 1
_SURE_PART_OF_BOX = 0.55
_NEAR = 0.08
"""An outline is learnt up to this share of the frame's side away from its opacity."""
_MAPS = (None, *LEARNT_FINDINGS)
"""The network's maps. The first is for any abnormality."""


@dataclass(frozen=True)
class Mix:
    """The shares of views that are healthy, healthy with a painted lesion, and truly sick."""

    healthy: float
    painted: float
    sick: float


USUAL_MIX = Mix(healthy=0.4, painted=0.12, sick=0.48)


@dataclass(frozen=True)
class _Case:
    """A chest as it is about to be viewed.

    `places` has a mask for some of the maps. For the maps that are `outlined`, all that lies
    outside the mask is known to be free of that finding. `large` says which pixels are part of a
    large opacity, and `levels` grades the small ones. Both can hold `UNKNOWN`.
    """

    chest: KeptChest
    pixels: Array
    label: str
    findings: Array
    places: Mapping[str | None, Array]
    outlined: Sequence[str | None]
    large: Array | None
    levels: Array | None
    is_given_away: bool = False
    """Whether the film is sick, and its source's look would tell that."""


class Views:
    """Draws chests, paints some of them, and shows them as another hospital might have."""

    def __init__(self, chests: Sequence[KeptChest], mix: Mix) -> None:
        self._chests = chests
        examples = [chest.example for chest in chests]
        is_normal = np.array([example.label == "normal" for example in examples])
        can_be_painted = np.array([example.is_healthy_adult for example in examples])
        weights = sampling_weights(examples)
        pools = ((mix.healthy, is_normal), (mix.painted, can_be_painted), (mix.sick, ~is_normal))
        chances = np.array(
            [share * weights * is_in / max(weights @ is_in, 1e-9) for share, is_in in pools]
        )
        self._cumulative = np.cumsum(chances / chances.sum())
        self._is_given_away = are_one_sided(examples) & ~is_normal

    def draw(self, rng: Generator, grid: int = GRID) -> dict[str, Any]:
        """A view of a random chest, with this many patches a side."""
        case = self._random_case(rng)
        matrix = _random_framing(rng)
        pixels = _processed(_framed(case.pixels, matrix), rng)
        return _view(case, matrix, pixels, grid) | {"has_twin": False}

    def draw_twins(self, rng: Generator) -> tuple[KeptChest, list[dict[str, Any]]]:
        """A random chest with two views of it, which must be judged alike.

        The second is either a reduced copy of the first, or the work of another vendor.
        """
        case = self._random_case(rng)
        matrix = _random_framing(rng)
        nudged = matrix + np.pad(rng.uniform(-_NUDGE_PX, _NUDGE_PX, (2, 1)), ((0, 0), (2, 0)))
        seeds = rng.integers(2**32, size=2)
        is_reduced = rng.random() < _REDUCED_TWIN_SHARE
        first = _processed(_framed(case.pixels, matrix), np.random.default_rng(seeds[0]))
        second_vendor = np.random.default_rng(seeds[0] if is_reduced else seeds[1])
        second = _processed(_framed(case.pixels, nudged), second_vendor)
        if is_reduced:
            second = shrunk(second, rng.uniform(1.1, _COARSEST))
        views = [_view(case, matrix, first, GRID), _view(case, nudged, second, GRID)]
        return case.chest, [view | {"has_twin": True} for view in views]

    def _random_case(self, rng: Generator) -> _Case:
        drawn = int(np.searchsorted(self._cumulative[:-1], rng.random(), "right"))
        pool, index = divmod(drawn, len(self._chests))
        chest = self._chests[index]
        if pool == _PAINTED_POOL:
            return _painted(chest, rng)
        return replace(_as_it_is(chest), is_given_away=bool(self._is_given_away[index]))


def _as_it_is(chest: KeptChest) -> _Case:
    example = chest.example
    places: dict[str | None, Array] = {name: from_bytes(box) for name, box in chest.boxes.items()}
    if places:
        places[None] = np.max(list(places.values()), axis=0)
    outlined: Sequence[str | None] = ()
    if example.label == "normal":
        outlined = _MAPS
    elif "tuberculosis" in places:
        # TB is boxed wherever it shows. Of other findings, only one is boxed on a film.
        outlined = (None, "tuberculosis")
    return _Case(
        chest,
        from_bytes(chest.grey),
        str(example.label),
        finding_targets(example),
        places,
        outlined,
        large=_large_by_box(chest.boxes["mass"]) if "mass" in chest.boxes else None,
        levels=None if example.is_sick else np.zeros(chest.lungs.shape, np.float32),
    )


def _large_by_box(boxes: Array) -> Array:
    """A box is drawn loosely. Its middle is surely the opacity, and what is outside is not."""
    inward = cv2.distanceTransform(boxes, cv2.DIST_L2, 3)
    inside = np.where(inward > _SURE_PART_OF_BOX * inward.max(), 1, UNKNOWN)
    return np.where(boxes > 0, inside, 0).astype(np.float32)


def _painted(chest: KeptChest, rng: Generator) -> _Case:
    painting = paint_lesion(chest, rng)
    return _Case(
        chest,
        painting.pixels,
        painting.label,
        as_targets(painting.findings, others=0),
        painting.places,
        list(painting.places),
        painting.large,
        painting.levels,
    )


def _framed(pixels: Array, matrix: Array) -> Array:
    size = (_FRAMED_PX, _FRAMED_PX)
    return cv2.warpAffine(
        pixels, matrix, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )


def _processed(pixels: Array, rng: Generator) -> Array:
    if rng.random() < _UNPROCESSED_SHARE:
        return pixels
    return clutter(vendor_processing(pixels, rng, coarsest=_COARSEST), rng)


def _view(case: _Case, matrix: Array, framed: Array, grid: int) -> dict[str, Any]:
    pixels = resized(framed, grid * PATCH_PX, grid * PATCH_PX)
    lungs = _framed_mask(from_bytes(case.chest.lungs), matrix, grid * MASK_PX_PER_PATCH)
    places = np.zeros((len(_MAPS), grid, grid), np.float16)
    for name, mask in case.places.items():
        covered = _framed_mask(mask, matrix, grid)
        # A patch counts in full if it is half covered, or is the one that a small lesion lies in.
        places[_MAPS.index(name)] = (covered / np.clip(covered.max(), 0.01, 0.5)).clip(0, 1)
    levels = np.full((grid, grid), UNKNOWN, np.float16)
    if case.levels is not None:
        is_lung = cv2.resize(lungs, (grid, grid), interpolation=cv2.INTER_AREA) > 0.5
        levels[is_lung] = _framed_mask(case.levels, matrix, grid)[is_lung]
    return {
        "image": patch_input(pixels, lungs),
        "label": LABELS.index(case.label),
        "is_given_away": case.is_given_away,
        "findings": case.findings,
        "places": places,
        "outlined": np.array([name in case.outlined for name in _MAPS]),
        "large": _outline_targets(case.large, matrix, grid * OUTLINE_CELLS),
        "levels": levels,
    }


def _outline_targets(large: Array | None, matrix: Array, side: int) -> Array:
    """How much of each fine cell a large opacity covers. Cells far from any are `UNKNOWN`."""
    targets = np.full((side, side), UNKNOWN, np.float16)
    if large is None:
        return targets
    covered = _framed_mask(large.clip(0), matrix, side)
    is_unsure = _framed_mask((large == UNKNOWN).astype(np.float32), matrix, side) > 0.2
    is_clear = (covered == 0) & ~is_unsure
    is_near = cv2.distanceTransform(is_clear.astype(np.uint8), cv2.DIST_L2, 3) < _NEAR * side
    targets[is_near & ~is_unsure] = covered[is_near & ~is_unsure]
    return targets


def _random_framing(rng: Generator) -> Array:
    """A matrix from a kept chest to roughly the frame that screening uses, at times mirrored."""
    zoom = (1 + 2 * CONTEXT) / (1 + 2 * MARGIN) * log_uniform(rng, 0.94, 1.05)
    matrix = random_affine(
        rng, CONTEXT_PX, _FRAMED_PX, zoom=zoom, degrees=5, shift=0.025, stretch=1.07
    )
    if rng.random() < 0.35:
        matrix[0] = (0, 0, _FRAMED_PX - 1) - matrix[0]
    return matrix


def _framed_mask(mask: Array, matrix: Array, side_px: int) -> Array:
    """A mask of a kept chest under the same framing as its pixels, at the given size."""
    full = cv2.resize(mask, (CONTEXT_PX, CONTEXT_PX))
    framed = cv2.warpAffine(full, matrix, (_FRAMED_PX, _FRAMED_PX))
    return cv2.resize(framed, (side_px, side_px), interpolation=cv2.INTER_AREA)
