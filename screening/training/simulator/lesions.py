"""The findings that triage looks for, as added tissue.

They are painted alike into every hospital's healthy films, so the hospital says nothing of the
class. Each function takes a mask of the lungs and its pixels' size, and gives a thickness in mm.
"""

import cv2
import numpy as np
from numpy.random import Generator

from screening.imaging.radiograph import Array
from screening.training.augment import blurred, log_uniform, smooth_noise
from screening.training.simulator.masses import mass, random_point


def _height(lungs: Array) -> Array:
    """For each row, 0 at the apices and 1 at the bases."""
    _, top, _, height = cv2.boundingRect(lungs)
    return ((np.arange(len(lungs), dtype=np.float32) - top) / height)[:, None]


def _patch(
    rng: Generator, lungs: Array, rows: Array, long_axis_mm: float, mm_per_px: float
) -> Array:
    """An ill-defined region, from 0 to 1. It is centred in the given rows if they have any lung."""
    in_rows = lungs * rows
    centre = random_point(rng, in_rows if in_rows.any() else lungs)
    region = mass(rng, lungs.shape, centre, long_axis_mm, mm_per_px)
    soft: Array = blurred(region / region.max(), long_axis_mm * 0.06 / mm_per_px)
    return soft


def _spots(rng: Generator, region: Array, size_px: float, cover: float) -> Array:
    """Round shadows of about unit height, which cover this share of the region."""
    chosen = rng.random(region.shape, np.float32) < region * (cover / size_px**2)
    sigma = max(size_px / 2.6, 0.6)
    heights = rng.uniform(0.5, 1.3, region.shape).astype(np.float32)
    # Blurring lowers a point to about 1 / (2 pi sigma^2) of its height.
    spots: Array = blurred(chosen * heights, sigma) * (6.3 * sigma**2)
    return spots


def _strands(rng: Generator, region: Array, mm_per_px: float) -> Array:
    """Scars, which are the zero lines of a random field."""
    field = smooth_noise(rng, region.shape, rng.uniform(9, 22) / mm_per_px)
    broken = (smooth_noise(rng, region.shape, 12 / mm_per_px) + 0.3).clip(0, 1)
    strands: Array = blurred(np.exp(-((field / 0.2) ** 2)), 0.7) * broken * region
    return strands


def _cavity(rng: Generator, region: Array, mm_per_px: float) -> Array:
    """A cavity: a wall of tissue around air."""
    centre = random_point(rng, region > 0.8 * region.max())
    hollow = mass(rng, region.shape, centre, rng.uniform(16, 42), mm_per_px)
    inside = (hollow > 0.2 * hollow.max()).astype(np.float32)
    wall: Array = blurred(inside, rng.uniform(2, 4.5) / mm_per_px) * 2 * (1 - blurred(inside, 0.8))
    cavity: Array = wall * np.float32(rng.uniform(12, 28)) - blurred(inside, 1) * 5
    return cavity


def _within(thickness: Array, lungs: Array, mm_per_px: float) -> Array:
    inside: Array = thickness * blurred(lungs.astype(np.float32), 2.5 / mm_per_px)
    return inside


def tuberculosis(rng: Generator, lungs: Array, mm_per_px: float) -> Array:
    """Clustered nodules, scars and haze, mostly in the upper zones, and at times a cavity."""
    thickness = np.zeros(lungs.shape, np.float32)
    height = _height(lungs)
    for _ in range(rng.choice([1, 1, 2, 3])):
        lowest = 0.33 if rng.random() < 0.85 else 0.7
        rows = (height > 0.04) & (height < lowest)
        region = _patch(rng, lungs, rows, log_uniform(rng, 35, 110), mm_per_px)
        for size_mm in (rng.uniform(2.5, 5), rng.uniform(5, 11)):
            spots = _spots(rng, region, size_mm / mm_per_px, log_uniform(rng, 0.2, 1.2))
            thickness += spots * np.float32((4 + size_mm) * rng.uniform(0.45, 1))
        thickness += _strands(rng, region, mm_per_px) * np.float32(rng.uniform(0, 13))
        thickness += region * np.float32(log_uniform(rng, 2, 16))
        if rng.random() < 0.2:
            thickness += _cavity(rng, region, mm_per_px)
    return _within(thickness, lungs, mm_per_px)


def consolidation(rng: Generator, lungs: Array, mm_per_px: float) -> Array:
    """Patchy or confluent shadow, mostly in the middle and lower zones."""
    rows = _height(lungs) > rng.choice([0.2, 0.5, 0.5])
    count = rng.integers(1, 3)
    patches = [_patch(rng, lungs, rows, rng.uniform(65, 150), mm_per_px) for _ in range(count)]
    region = np.sum(patches, 0)
    mottle = sum(
        smooth_noise(rng, lungs.shape, mm / mm_per_px) * np.float32(rng.uniform(0.05, 0.25))
        for mm in (5, 14)
    )
    return _within(region * (1 + mottle) * np.float32(log_uniform(rng, 16, 45)), lungs, mm_per_px)


def effusion(rng: Generator, lungs: Array, mm_per_px: float) -> Array:
    """Fluid at one base, which rises towards the chest wall."""
    left, _, width, _ = cv2.boundingRect(lungs)
    from_midline = np.arange(lungs.shape[1], dtype=np.float32) - left - width / 2
    # This runs from 0 at the midline to 1 at one chest wall, and is negative on the other side.
    outward = from_midline * (rng.choice([-2, 2]) / width)
    lung = lungs * (outward > 0)
    floor = float(_height(lungs)[lung.any(1)].max(initial=0))
    level = floor - log_uniform(rng, 0.1, 0.4)
    surface = level - rng.uniform(0.06, 0.16) * outward.clip(0, 1.05) ** 5
    depth = ((_height(lungs) - surface) / rng.uniform(0.06, 0.2)).clip(0, 1) * (outward > 0)
    # Fluid only takes the place of air, so it adds little where the lung is thin.
    air = blurred(lung.astype(np.float32), 7 / mm_per_px)
    return _within((depth * air * rng.uniform(35, 60)).astype(np.float32), lung, mm_per_px)
