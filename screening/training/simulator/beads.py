"""A second generator, for tests: a detector that knows only the first one's look fails on it.

It shares the scale of profusion and nothing else. Every opacity is a string of overlapping spheres,
placed one by one around the centres of lobules. The film darkens by Beer and Lambert's law, under a
plain gamma.
"""

import numpy as np
from numpy.random import Generator

from screening.imaging.radiograph import Array, resized
from screening.networks.anchors import MM_PER_PX
from screening.training.augment import blurred
from screening.training.simulator.disease import NO_BOXES, Disease, Focus, Painted, large_box
from screening.training.simulator.large import outline_of
from screening.training.simulator.nodules import MM3_PER_CM3, SIZES_MM, contrast_of, per_cm3

_OPACITIES_PER_LOBULE = 6
_LOBULE_MM = 4.0
_ATTENUATION_PER_MM = 0.021
"""Soft tissue's attenuation near 100 kV."""


def render(rng: Generator, pixels: Array, depth_mm: Array, disease: Disease) -> Painted:
    """Paints a disease into a film. Only the large opacities get boxes."""
    thickness = _small(rng, depth_mm, disease, pixels.shape)
    for focus in disease.aggregations:
        thickness += _heap(rng, focus, pixels.shape, beads=150, bead_share=0.08)
    masses = [
        _heap(rng, focus, pixels.shape, beads=9, bead_share=0.5) * 0.45 for focus in disease.masses
    ]
    thickness += sum(masses) * resized((depth_mm / 120).clip(max=1), *pixels.shape[::-1])
    passed = np.exp(-_ATTENUATION_PER_MM * rng.uniform(0.55, 0.8) * blurred(thickness, 0.7))
    shown = 1 - (1 - pixels) * passed
    outlines = [outline_of(each) for each in masses]
    boxes = np.vstack([NO_BOXES, *map(large_box, outlines)])
    return Painted(shown.astype(np.float32), disease.levels, boxes, outlines)


def _small(rng: Generator, depth_mm: Array, disease: Disease, size: tuple[int, ...]) -> Array:
    """The thickness of the small opacities. A rounded one is one bead, an irregular one five."""
    size_mm = rng.uniform(*SIZES_MM[disease.shape.size_class])
    cell_px = size[0] / len(depth_mm)
    cell_mm2 = (cell_px * MM_PER_PX) ** 2
    expected = per_cm3(disease.levels, size_mm) * depth_mm * cell_mm2 / MM3_PER_CM3
    beads_each = 1 if disease.shape.rounded else 5

    lobules_per_cell = rng.poisson(expected.ravel() / _OPACITIES_PER_LOBULE / beads_each)
    cells = np.repeat(np.arange(expected.size), lobules_per_cell)
    lobules = (np.column_stack(np.divmod(cells, expected.shape[1])) + 0.5) * cell_px
    starts = np.repeat(lobules, rng.poisson(_OPACITIES_PER_LOBULE, len(lobules)), axis=0)
    starts += rng.normal(0, _LOBULE_MM / MM_PER_PX, starts.shape)

    first_angles = rng.uniform(0, 2 * np.pi, (len(starts), 1))
    angles = first_angles + rng.normal(0, 0.5, (len(starts), beads_each)).cumsum(1)
    steps = np.stack([np.sin(angles), np.cos(angles)], -1) * (0.6 * size_mm / MM_PER_PX)
    beads = (starts[:, None] + steps.cumsum(1)).reshape(-1, 2)
    slimness = 1 if disease.shape.rounded else 0.85
    diameters_mm = size_mm * rng.triangular(0.55, 1, 1.6, len(beads)) * slimness
    return _spheres(beads, diameters_mm, size) * np.float32(1.2 * contrast_of(size_mm))


def _heap(
    rng: Generator, focus: Focus, size: tuple[int, ...], *, beads: int, bead_share: float
) -> Array:
    """The thickness of a heap of beads, each of which spans `bead_share` of its length."""
    reach_px = focus.long_axis_mm * (1 - bead_share) / 2 / MM_PER_PX
    offsets = np.column_stack([np.linspace(-1, 1, beads), rng.normal(0, 0.3, beads)]) * reach_px
    diameters_mm = focus.long_axis_mm * bead_share * rng.uniform(0.8, 1.3, beads)
    thickness = _spheres(offsets + focus.centre, diameters_mm, size)
    return blurred(thickness, 0.02 * focus.long_axis_mm / MM_PER_PX)


def _spheres(centres: Array, diameters_mm: Array, size: tuple[int, ...]) -> Array:
    """The summed chords, in mm, of spheres at these rows and columns."""
    height, width = size
    reach = int(diameters_mm.max(initial=0) / 2 / MM_PER_PX) + 1
    window = np.arange(-reach, reach + 1)
    # These arrays have an axis for the spheres, and two for the window around each.
    centre_rows = centres[:, 0, None, None]
    centre_columns = centres[:, 1, None, None]
    rows = centre_rows.round().astype(int) + window[:, None]
    columns = centre_columns.round().astype(int) + window
    squared_px = (rows - centre_rows) ** 2 + (columns - centre_columns) ** 2
    squared_chords = diameters_mm[:, None, None] ** 2 - squared_px * (2 * MM_PER_PX) ** 2
    chords = np.sqrt(squared_chords.clip(0))
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    places = rows * width + columns
    summed = np.bincount(places[inside], chords[inside], height * width)
    return summed.reshape(size).astype(np.float32)
