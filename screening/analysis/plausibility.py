"""Checks what a film's file claims against its pixels, once the lungs are found.

Each function takes an upright, positive film. `sides` covers it, and holds 0, `RIGHT` or `LEFT`.
The thresholds come from the `train` and `val` films of the public collections.
"""

import cv2
import numpy as np

from screening.analysis.sides import LEFT, RIGHT, hull
from screening.imaging.radiograph import Array, resized, sampled
from screening.imaging.tone import LOW_GAIN

ADULT_YEARS = 16
_ADULT_WIDTH_MM = (220, 400)
"""Across both lungs. Of 281 adults' films with a known spacing, all lay between 235 and 378 mm."""
_SMALL_ADULT_WIDTH_MM = 270
_SMALL_FILM_MM = 325
"""The longer side. Of 2,337 adults' PA films, none was smaller."""
_NEWBORN_WIDTH_MM = 70
_LEAST_GROWTH_MM_A_YEAR = 8
_HEIGHT_OVER_WIDTH = (0.55, 1.35)

_NO_GAIN = 0.05
_MOST_FLATTENED_LUNG = 0.01
_MOST_FAINT_LUNG = 0.05
_MOST_FLATTENED_THORAX = 0.15

_PLATEAU_SAMPLE_PX = 96
_PLATEAU_DEPTH = 0.01
_MOST_BLACK_LUNG = 0.08
_MOST_WHITE_LUNG = 0.03
_MOST_WHITE_THORAX = 0.10

_EDGE_SLOPES = np.linspace(-0.15, 0.15, 13)
_EDGE_WIDTH_PX = 3
_FAINT_EDGE = 0.1
_STRONG_EDGE = 0.3


def is_believable_width(width_mm: float, age_years: float | None) -> bool:
    """Whether a patient of this age can have lungs this wide. With no age, it is an adult."""
    narrowest, widest = _ADULT_WIDTH_MM
    if age_years is not None and age_years < ADULT_YEARS:
        narrowest = _NEWBORN_WIDTH_MM + int(_LEAST_GROWTH_MM_A_YEAR * age_years)
    return narrowest <= width_mm <= widest


def looks_shrunk(lung_width_mm: float, film_length_mm: float) -> bool:
    """Whether an adult's lungs and the film are both small. A small adult gets the usual film."""
    return lung_width_mm < _SMALL_ADULT_WIDTH_MM and film_length_mm < _SMALL_FILM_MM


def is_believable_shape(width_mm: float, height_mm: float) -> bool:
    """Whether lungs can have these proportions."""
    flattest, tallest = _HEIGHT_OVER_WIDTH
    return flattest <= height_mm / width_mm <= tallest


def hides_the_chest(gain: Array, sides: Array) -> bool:
    """Whether a tone curve with this map of gains takes the contrast out of the lungs or heart."""
    sides = sampled(sides, len(gain))
    in_lungs = gain[sides > 0]
    return bool(
        np.mean(in_lungs < _NO_GAIN) > _MOST_FLATTENED_LUNG
        or np.mean(in_lungs < LOW_GAIN) > _MOST_FAINT_LUNG
        or np.mean(gain[hull(sides)] < _NO_GAIN) > _MOST_FLATTENED_THORAX
    )


def is_clipped(pixels: Array, sides: Array) -> bool:
    """Whether much of the chest lies at its darkest or its brightest grey, where nothing shows."""
    sample = sampled(pixels, _PLATEAU_SAMPLE_PX)
    sides = sampled(sides, _PLATEAU_SAMPLE_PX)
    lungs = sample[sides > 0]
    thorax = sample[hull(sides)]
    darkest, brightest = np.percentile(thorax, (0.5, 99.5))
    depth = _PLATEAU_DEPTH * (brightest - darkest)
    return bool(
        np.mean(lungs <= darkest + depth) > _MOST_BLACK_LUNG
        or np.mean(lungs >= brightest - depth) > _MOST_WHITE_LUNG
        or np.mean(thorax >= brightest - depth) > _MOST_WHITE_THORAX
    )


def heart_on_left(pixels: Array, sides: Array) -> float:
    """The log odds that the film has the usual handedness, and is no mirror image.

    The weights are a logistic regression on 719 films and their mirror images.
    """
    x, y, width, height = cv2.boundingRect(sides)
    chest = sampled(pixels, len(sides))[y : y + height, x : x + width]
    cells = cv2.resize(chest, (12, 6), interpolation=cv2.INTER_AREA)
    # Rows run from the apex to the base, and columns from the chest wall to the midline.
    denser_on_left = (np.fliplr(cells) - cells) / max(float(cells.std()), 1e-6)
    beside_heart = denser_on_left[4, 3:5].mean()
    at_outer_base = denser_on_left[5, 0:2].mean()
    in_upper_lung = denser_on_left[1, 3]
    middle = sides[y + int(height * 0.35) : y + int(height * 0.6) + 1]
    right_lung_wider = (np.sum(middle == RIGHT) - np.sum(middle == LEFT)) / (len(middle) * width)
    left_base_lower = (_lowest_row(sides == LEFT) - _lowest_row(sides == RIGHT)) / height
    return float(
        3.8 * beside_heart
        - 2.4 * at_outer_base
        - 1.7 * in_upper_lung
        + 11.8 * right_lung_wider
        + 5.9 * left_base_lower
    )


def _lowest_row(mask: Array) -> int:
    return int(np.flatnonzero(mask.any(axis=1)).max(initial=0))


def shows_surroundings(pixels: Array, sides: Array) -> bool:
    """Whether straight edges frame the chest, as a film's do on a light box or a screen."""
    small = resized(pixels, *sides.shape)
    edges = [_edge_above(np.rot90(small, turns), np.rot90(sides, turns)) for turns in range(4)]
    faintest, second_faintest, *_ = sorted(edges)
    return faintest > _FAINT_EDGE or second_faintest > _STRONG_EDGE


def _edge_above(pixels: Array, sides: Array) -> float:
    """The contrast of the strongest straight edge that runs along above the lungs."""
    x, y, width, _ = cv2.boundingRect(np.ascontiguousarray(sides))
    strip = pixels[:y, x : x + width]
    if len(strip) <= _EDGE_WIDTH_PX:
        return 0.0
    steps = np.ascontiguousarray(strip[:-_EDGE_WIDTH_PX] - strip[_EDGE_WIDTH_PX:])
    strongest = 0.0
    for slope in _EDGE_SLOPES:
        shear = np.array([[1, 0, 0], [slope, 1, -slope * width / 2]])
        along_rows = np.sort(cv2.warpAffine(steps, shear, steps.shape[::-1])[:, ::4], axis=1)
        # An edge must step the same way along four fifths of its length.
        fifth = along_rows.shape[1] // 5
        strongest = max(strongest, along_rows[:, fifth].max(), -along_rows[:, -1 - fifth].min())
    return float(strongest)
