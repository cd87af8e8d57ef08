"""The pleural plaques that asbestos leaves, seen face on and in profile."""

import cv2
import numpy as np
from numpy.random import Generator

from screening.imaging.radiograph import Array
from screening.training.augment import blurred, smooth_noise
from screening.training.simulator.masses import mass, random_point

_APEX_SHARE = 0.25
"""Plaques spare this share of the lungs' height, at the top."""
_RIM_DEPTH_MM = (10, 120)
"""Where a ray crosses this much lung, it nearly grazes the chest wall or the diaphragm."""


def pleural_plaques(
    rng: Generator, depth_mm: Array, size: tuple[int, int], mm_per_px: float
) -> Array:
    """The thickness in mm of several plaques, on an image of `size` that `depth_mm` covers."""
    depth = blurred(cv2.resize(depth_mm, size[::-1]), 3 / mm_per_px)
    lung_rows = np.flatnonzero((depth > 0).any(1))
    below_apex = np.arange(size[0])[:, None] >= np.quantile(lung_rows, _APEX_SHARE)
    lungs = (depth > 0) & below_apex
    thickness = np.zeros(size, np.float32)
    for _ in range(rng.integers(1, 5)):
        thickness += _face_on(rng, lungs, mm_per_px)
    shallowest, deepest = _RIM_DEPTH_MM
    rim = below_apex & (depth > shallowest) & (depth < rng.uniform(85, deepest))
    stretches = smooth_noise(rng, size, 45 / mm_per_px) > rng.uniform(0.3, 1)
    in_profile = blurred((rim & stretches).astype(np.float32), 1.3 / mm_per_px)
    plaques: Array = thickness + in_profile * np.float32(rng.uniform(5, 16))
    return plaques


def _face_on(rng: Generator, lungs: Array, mm_per_px: float) -> Array:
    """A thin plate with a denser, scalloped rim, like a holly leaf."""
    plate = mass(rng, lungs.shape, random_point(rng, lungs), rng.uniform(20, 60), mm_per_px)
    scallops = smooth_noise(rng, lungs.shape, 9 / mm_per_px) * np.float32(0.2)
    inside = ((plate / plate.max() + scallops > 0.55) & (plate > 0)).astype(np.float32)
    inside = blurred(inside, 0.8 / mm_per_px)
    rim = (inside - blurred(inside, 2 / mm_per_px)).clip(0)
    broken = (smooth_noise(rng, lungs.shape, 14 / mm_per_px) + 0.6).clip(0, 1.5)
    leaf: Array = inside * np.float32(rng.uniform(2, 6)) + rim * broken * rng.uniform(4, 20)
    return leaf
