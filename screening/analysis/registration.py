"""Lays a prior film over a later one: by the lungs' outlines, and then by what lies in them."""

from dataclasses import dataclass

import cv2
import numpy as np

from screening.analysis.sides import LEFT, RIGHT
from screening.analysis.sketch import Sketch
from screening.imaging.radiograph import Array, from_bytes, to_bytes

GRID_PX = 192
_MARGIN = 0.1
_HEIGHTS = (0.0, 0.25, 0.5, 0.75)
"""Landmarks lie at these shares of a lung's height. Lower down, the heart and the breath rule."""
_RELIEF_PX = 6
_STIFFNESS_PX = (10, 6)
"""Each elastic step is smoothed this much, so that it cannot shrink a new mass away."""


@dataclass(frozen=True)
class Framed:
    """A film's greys, from 0 to 1, and its map of sides, on the grid of a comparison."""

    pixels: Array
    sides: Array


@dataclass(frozen=True)
class Registered:
    """Two films on one grid around the later one's lungs.

    `to_mm` is the affine matrix from that grid to the later upright film, in millimetres.
    """

    prior: Framed
    later: Framed
    to_mm: Array


def register(prior: Sketch, later: Sketch) -> Registered | None:
    """Registers two films, unless one of them lacks a lung."""
    if not all((each.sides == side).any() for each in (prior, later) for side in (RIGHT, LEFT)):
        return None
    to_later = _frame(later.sides)
    grid = np.dstack(np.meshgrid(*[np.arange(GRID_PX, dtype=np.float32)] * 2))
    in_later = cv2.transform(grid, to_later)
    fixed = _sampled(later, in_later)
    places = cv2.transform(in_later, _affine(_landmarks(later.sides), _landmarks(prior.sides)))
    for stiffness_px in _STIFFNESS_PX:
        shift = _elastic_shift(fixed, _sampled(prior, places), stiffness_px)
        places = _at(places, grid + shift, cv2.INTER_LINEAR)
    to_mm = later.to_mm @ np.vstack([to_later, (0, 0, 1)])
    return Registered(_sampled(prior, places), fixed, to_mm)


def _frame(sides: Array) -> Array:
    """The affine matrix from the grid to the lungs and a margin around them."""
    x, y, width, height = cv2.boundingRect(sides)
    scale = (1 + 2 * _MARGIN) / GRID_PX
    return np.array(
        [[width * scale, 0, x - _MARGIN * width], [0, height * scale, y - _MARGIN * height]]
    )


def _landmarks(sides: Array) -> Array:
    """The x and y of each lung's centre, and of points along its edges."""
    points = []
    for side in (RIGHT, LEFT):
        rows, columns = np.nonzero(sides == side)
        points.append((columns.mean(), rows.mean()))
        # The last rows are left out, since the tip of a lung's base is found unevenly.
        top, bottom = np.percentile(rows, (1, 98))
        for height in _HEIGHTS:
            row = top + height * (bottom - top)
            distances = abs(rows - row)
            across = columns[distances <= distances.min() + 2]
            points += [(across.min(), row), (across.max(), row)]
    return np.array(points)


def _affine(sources: Array, targets: Array) -> Array:
    """The affine matrix that takes these points nearest to their targets."""
    with_offset = np.column_stack([sources, np.ones(len(sources))])
    matrix: Array = np.linalg.lstsq(with_offset, targets)[0].T
    return matrix


def _sampled(sketch: Sketch, places: Array) -> Framed:
    pixels = _at(from_bytes(sketch.grey), places, cv2.INTER_LINEAR)
    return Framed(pixels, _at(sketch.sides, places, cv2.INTER_NEAREST))


def _at(image: Array, places: Array, interpolation: int) -> Array:
    """The image's values at a grid of x and y. Past the image, its edge is repeated."""
    x, y = cv2.split(places)
    return cv2.remap(image, x, y, interpolation, borderMode=cv2.BORDER_REPLICATE)


def _elastic_shift(fixed: Framed, moving: Framed, stiffness_px: float) -> Array:
    """For each pixel of the fixed film, how far away the same place lies in the moving one."""
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    finder.setFinestScale(1)
    no_shift = np.zeros((*fixed.pixels.shape, 2), np.float32)
    flow = finder.calc(_relief(fixed), _relief(moving), no_shift)
    return cv2.GaussianBlur(flow, (0, 0), stiffness_px)


def _relief(film: Framed) -> Array:
    """The film's edges at an even contrast, whatever its tone, with the lungs set off in 8 bits."""
    detail = film.pixels - cv2.GaussianBlur(film.pixels, (0, 0), _RELIEF_PX)
    contrast = cv2.GaussianBlur(abs(detail), (0, 0), _RELIEF_PX)
    even = detail / (contrast + contrast.mean() / 2 + 1e-6)
    lungs = cv2.GaussianBlur((film.sides > 0).astype(np.float32), (0, 0), 2)
    return to_bytes(0.6 + 0.2 * even - 0.2 * lungs)
