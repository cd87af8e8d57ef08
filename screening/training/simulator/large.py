"""Large opacities in three forms: a tumour, ragged massive fibrosis, and a contracted scar."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from screening.imaging.radiograph import Array
from screening.training.augment import blurred, log_uniform, smooth_noise
from screening.training.simulator.masses import mass

_VISIBLE_SHARE = 0.25
"""An opacity's edge is where it has this share of its greatest thickness."""
_NARROWEST_MM = 11


@dataclass(frozen=True)
class LargeLesion:
    """The tissue that one large opacity adds, and the `outline` that a reader would measure.

    `emptied` runs from 0 to 1. It is the share of the lung's markings that the lesion has drawn in.
    """

    thickness_mm: Array
    outline: Array
    emptied: Array


Form = Callable[[Generator, tuple[int, ...], tuple[int, int], float, float], LargeLesion]
"""A form takes the image's shape, the centre's row and column, the long axis and the pixel size."""


def outline_of(thickness_mm: Array) -> Array:
    """The part of one mass that can be seen."""
    visible: Array = thickness_mm > _VISIBLE_SHARE * thickness_mm.max()
    return visible


def tumour(
    rng: Generator,
    shape: tuple[int, ...],
    centre: tuple[int, int],
    long_axis_mm: float,
    mm_per_px: float,
) -> LargeLesion:
    """A lobulated mass that leaves the lung around it as it was."""
    solid = mass(rng, shape, centre, long_axis_mm, mm_per_px) * np.float32(rng.uniform(0.4, 1))
    edge_px = max(long_axis_mm * log_uniform(rng, 0.01, 0.09) / mm_per_px, 0.4)
    thickness = blurred(solid, edge_px)
    return LargeLesion(thickness, outline_of(thickness), np.zeros_like(thickness))


def ragged(
    rng: Generator,
    shape: tuple[int, ...],
    centre: tuple[int, int],
    long_axis_mm: float,
    mm_per_px: float,
) -> LargeLesion:
    """Massive fibrosis while it grows: uneven and frayed, in lung that it has left a bit darker."""
    core = tumour(rng, shape, centre, long_axis_mm, mm_per_px)
    halo = _halo(core.thickness_mm, 0.3 * long_axis_mm / mm_per_px)
    lumps = smooth_noise(rng, shape, rng.uniform(4, 14) / mm_per_px)
    uneven = core.thickness_mm * (1 + lumps * np.float32(rng.uniform(0.03, 0.16)))
    scars = np.exp(-((smooth_noise(rng, shape, rng.uniform(9, 21) / mm_per_px) / 0.15) ** 2))
    frayed = uneven + halo**2 * scars * np.float32(rng.uniform(0, 7))
    darkening = halo * np.float32(rng.uniform(0, 0.15) * core.thickness_mm.max())
    return LargeLesion(frayed - darkening, core.outline, 0.5 * halo)


def contracted(
    rng: Generator,
    shape: tuple[int, ...],
    centre: tuple[int, int],
    long_axis_mm: float,
    mm_per_px: float,
) -> LargeLesion:
    """Massive fibrosis that has shrunk to a thin, streaky band.

    It is flat and lies edge on, so it is dense for its width. Strands tie it to the hilum and the
    pleura, and the lung around it is stretched, dark and nearly free of markings.
    """
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    y_mm = (rows - centre[0]).astype(np.float32) * np.float32(mm_per_px)
    x_mm = (columns - centre[1]).astype(np.float32) * np.float32(mm_per_px)
    angle = rng.normal(0, 0.55)
    along = y_mm * np.float32(np.cos(angle)) + x_mm * np.float32(np.sin(angle))
    across = x_mm * np.float32(np.cos(angle)) - y_mm * np.float32(np.sin(angle))
    across += along**2 * np.float32(rng.normal(0, 0.5) / long_axis_mm)
    across += smooth_noise(rng, shape, long_axis_mm / 3 / mm_per_px) * np.float32(rng.uniform(1, 3))

    width_mm = max(long_axis_mm * rng.uniform(0.22, 0.55), _NARROWEST_MM)
    inside = 1 - (2 * along / long_axis_mm) ** 2 - (2 * across / width_mm) ** 2
    inside += smooth_noise(rng, shape, 5 / mm_per_px) * np.float32(rng.uniform(0.05, 0.2))
    depth_mm = np.float32(rng.uniform(14, 40))
    core = blurred(np.sqrt(inside.clip(0)) * depth_mm, rng.uniform(1.2, 4) / mm_per_px)
    streaks = np.interp(across, np.arange(-60, 60, 3), rng.standard_normal(40)).astype(np.float32)
    streaks *= smooth_noise(rng, shape, 20 / mm_per_px).clip(-1, 1)
    streaky = core * (1 + blurred(streaks, 0.7 / mm_per_px) * np.float32(rng.uniform(0.05, 0.3)))

    halo = _halo(core, rng.uniform(18, 35) / mm_per_px)
    darkening = np.sqrt(halo) * np.float32(rng.uniform(2, 13))
    strands = _strands(rng, outline_of(core), mm_per_px) * np.float32(rng.uniform(5, 15))
    emptied = (halo * np.float32(rng.uniform(1, 3))).clip(0, 0.85)
    return LargeLesion(streaky + strands - darkening, outline_of(core), emptied)


FORMS: dict[str, Form] = {"tumour": tumour, "ragged": ragged, "contracted": contracted}


def _halo(core: Array, reach_px: float) -> Array:
    """The lesion's surroundings, from 1 in its middle to 0 far from it."""
    spread = blurred(core, reach_px)
    halo: Array = (spread / spread.max()).clip(0)
    return halo


def _strands(rng: Generator, outline: Array, mm_per_px: float) -> Array:
    """Lines of about unit height that lead outwards from a mass, and fade as they go."""
    inside = np.argwhere(outline)[:, ::-1]
    middle = inside.mean(0)
    lines = np.zeros(outline.shape, np.float32)
    for start in inside[rng.integers(len(inside), size=rng.integers(8, 26))]:
        outwards = np.arctan2(*(start - middle)[::-1]) + rng.normal(0, 0.7)
        headings = outwards + rng.normal(0, 0.15, 8).cumsum()
        step_px = rng.uniform(2.5, 8) / mm_per_px
        steps = np.column_stack([np.cos(headings), np.sin(headings)]) * step_px
        points = (start + steps.cumsum(0)).astype(int).tolist()
        width_px = max(round(rng.uniform(0.8, 3) / mm_per_px), 1)
        strengths = np.linspace(1, 0.2, len(points) - 1).tolist()
        for first, second, strength in zip(points, points[1:], strengths, strict=False):
            cv2.line(lines, first, second, (strength,), width_px)
    return blurred(lines, 0.8 / mm_per_px)
