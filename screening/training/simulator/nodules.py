"""Small opacities as a summation: nodules scattered through the lung's depth, and projected."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from screening.imaging.radiograph import Array
from screening.networks.anchors import MM_PER_PX
from screening.standards.reading import Shape
from screening.training.augment import blurred, log_uniform, smooth_noise

SIZES_MM = ((1.1, 1.5), (1.7, 2.9), (3.1, 5.0))
"""The range of typical sizes in each size class."""
MM3_PER_CM3 = 1000
_VARIETIES = {True: 4, False: 6}
"""How many sizes and directions one film's opacities come in, if they are rounded or not."""
_FULLEST_CELL = 8
_DEEPEST_MM = 180
_EDGE_RADIUS_MM = 30
_REFERENCE_MM = 2.3


@dataclass(frozen=True)
class Projection:
    """The added tissue along each ray, and boxes around the opacities that stand out."""

    thickness_mm: Array
    boxes: Array


def lung_depth_mm(lungs: Array, mm_per_px: float) -> Array:
    """How much lung each ray crosses, for a lung that is rounded in section."""
    from_edge_px = cv2.distanceTransform((lungs > 0).astype(np.uint8), cv2.DIST_L2, 3)
    inward = (from_edge_px * mm_per_px / _EDGE_RADIUS_MM).clip(max=1)
    return blurred(_DEEPEST_MM * np.sqrt(inward * (2 - inward)), 2 / mm_per_px)


def per_cm3(levels: Array, size_mm: float) -> Array:
    """Nodules in a cm3 of lung at each level (subcategories above 0/0).

    Standard films define profusion, and give no number, so this scale is ours. Smaller nodules
    must be many more to be seen alike.
    """
    density: Array = 0.15 * levels.clip(0) ** 1.3 * (_REFERENCE_MM / size_mm) ** 2.3
    return density


def contrast_of(size_mm: float) -> float:
    """A nodule's relative contrast. Small nodules are denser, and large ones less solid."""
    return float((_REFERENCE_MM / size_mm) ** 0.6)


def small_opacities(
    rng: Generator,
    shape: Shape,
    levels: Array,
    depth_mm: Array,
    size: tuple[int, int],
    mm_per_px: float,
) -> Projection:
    """Scatters small opacities over an image of `size` (rows, columns).

    `levels` and `depth_mm` cover that image on a coarser grid of cells.
    """
    typical_mm = rng.uniform(*SIZES_MM[shape.size_class])
    cell_px = size[0] / levels.shape[0]
    cell_mm = cell_px * mm_per_px
    # An irregular opacity is longer than it is wide, and counts for as many nodules.
    nodules_each = 1 if shape.rounded else rng.uniform(1.8, 4.5)
    expected = per_cm3(levels, typical_mm) * depth_mm * cell_mm**2 / MM3_PER_CM3 / nodules_each
    # The same mottle can come from a few dense nodules or from a crowd of faint ones. Real films
    # mostly show a crowd.
    most_crowding = max(_FULLEST_CELL / max(expected.max(), 1e-6), 1)
    crowding = min(max(log_uniform(rng, 0.3, 20), 1), most_crowding)
    contrast = contrast_of(typical_mm) / crowding**0.5 * rng.uniform(0.75, 1.05)
    # Dust gathers in lobules and along lymphatics, so nodules come in loose clusters.
    fine = smooth_noise(rng, levels.shape, rng.uniform(2.5, 5) / cell_mm)
    coarse = smooth_noise(rng, levels.shape, rng.uniform(5, 14) / cell_mm)
    clusters = np.exp((fine + coarse) * rng.uniform(0.15, 0.55) / crowding**0.35)
    expected = expected * clusters / clusters.mean()

    thickness = np.zeros(size, np.float32)
    boxes = []
    varieties = _VARIETIES[shape.rounded]
    for variety in range(varieties):
        size_mm = typical_mm * math.exp(rng.normal(0, 0.25))
        angle = (variety + rng.random()) * math.pi / varieties
        kernel, extent = _kernel(rng, size_mm, nodules_each, angle, mm_per_px)
        rows, columns = _scattered(rng, expected * crowding / varieties, cell_px)
        strengths = rng.lognormal(0.15, 0.3, len(rows)) * contrast
        centres = np.zeros(size, np.float32)
        np.add.at(centres, (rows, columns), strengths.astype(np.float32))
        thickness += cv2.filter2D(centres, -1, kernel)
        boxes.append(np.column_stack([columns + 0.5, rows + 0.5, np.tile(extent, (len(rows), 1))]))

    every_box = np.vstack(boxes)
    relief = thickness - blurred(thickness, typical_mm / mm_per_px)
    prominence = relief[every_box[:, 1].astype(int), every_box[:, 0].astype(int)]
    plainest = every_box[np.argsort(-prominence)[: int(0.5 * expected.sum())]]
    bent = _warped(rng, thickness, 0.2 if shape.rounded else 0.63, mm_per_px)
    return Projection(bent, plainest)


def _scattered(rng: Generator, expected: Array, cell_px: float) -> tuple[Array, Array]:
    """The rows and columns of random points, with the expected number in each cell."""
    cells = np.repeat(np.arange(expected.size), rng.poisson(expected).ravel())
    cell_rows, cell_columns = divmod(cells, expected.shape[1])
    rows = (cell_rows + rng.random(len(cells))) * cell_px
    columns = (cell_columns + rng.random(len(cells))) * cell_px
    return rows.astype(int), columns.astype(int)


def _kernel(
    rng: Generator, size_mm: float, elongation: float, angle: float, mm_per_px: float
) -> tuple[Array, tuple[float, float]]:
    """One opacity's chord lengths in mm, and the width and height of its box in pixels."""
    rounded = elongation == 1
    width_mm = size_mm if rounded else size_mm * rng.uniform(0.65, 0.95)
    length_mm = size_mm * elongation * rng.uniform(1, 1.25)
    reach = math.ceil(length_mm / 2 / MM_PER_PX) + 1
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1] * MM_PER_PX
    cos, sin = math.cos(angle), math.sin(angle)
    along = x * cos + y * sin
    bend = 0 if rounded else rng.normal(0, 1.1) * along**2 / length_mm
    across = y * cos - x * sin + bend
    inside = 1 - (2 * along / length_mm) ** 2 - (2 * across / width_mm) ** 2
    chord = size_mm * np.sqrt(inside.clip(0))
    if not rounded:
        knots = smooth_noise(rng, chord.shape, max(0.7 * size_mm / MM_PER_PX, 1))
        chord *= (1 + knots * rng.uniform(0, 0.5)).clip(0)
    core_mm = min(length_mm, 2.5 * size_mm)
    extent = (
        math.hypot(core_mm * cos, width_mm * sin) / mm_per_px,
        math.hypot(core_mm * sin, width_mm * cos) / mm_per_px,
    )
    fine = cv2.GaussianBlur(chord.astype(np.float32), (0, 0), rng.uniform(0.5, 1.0))
    # An opacity can be smaller than a coarse pixel, so it is drawn finely and then averaged.
    side_px = math.ceil(round(len(fine) * MM_PER_PX / mm_per_px, 6))
    return cv2.resize(fine, (side_px, side_px), interpolation=cv2.INTER_AREA), extent


def _warped(rng: Generator, thickness: Array, by_mm: float, mm_per_px: float) -> Array:
    """Bends the opacities a little, so that no two are alike."""
    rows, columns = thickness.shape
    by_px = np.float32(by_mm / mm_per_px)
    shift_x = smooth_noise(rng, thickness.shape, 2.4 / mm_per_px) * by_px
    shift_y = smooth_noise(rng, thickness.shape, 2.4 / mm_per_px) * by_px
    x = np.arange(columns, dtype=np.float32) + shift_x
    y = np.arange(rows, dtype=np.float32)[:, None] + shift_y
    return cv2.remap(thickness, x, y, cv2.INTER_LINEAR)
