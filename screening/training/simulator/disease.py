"""A whole simulated disease on a piece of healthy lung, with its truth."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from screening.analysis.anchors import IRREGULAR, LARGE_LEVEL, MM_PER_PX, ROUNDED
from screening.imaging.radiograph import Array
from screening.standards.reading import Shape
from screening.training.augment import blurred, log_uniform, smooth_noise
from screening.training.simulator.masses import attenuated, mass, random_point
from screening.training.simulator.nodules import small_opacities

HIGHEST_LEVEL = 10
_SHAPE_CHANCES = (0.2, 0.33, 0.17, 0.1, 0.14, 0.06)


@dataclass(frozen=True)
class Painted:
    """`levels` is on the grid of the depth map. A box has centre, size, kind and detector level."""

    pixels: Array
    levels: Array
    boxes: Array


def healthy(pixels: Array, depth_mm: Array) -> Painted:
    """The film as it is."""
    return Painted(pixels, np.zeros_like(depth_mm), np.zeros((0, 6)))


def paint(rng: Generator, pixels: Array, depth_mm: Array, level: float, masses: int) -> Painted:
    """Adds small opacities up to `level` subcategories above 0/0, and large ones."""
    size = (pixels.shape[0], pixels.shape[1])
    levels, thickness, boxes = np.zeros_like(depth_mm), np.zeros(size, np.float32), [np.zeros((0, 6))]
    if level > 0:
        patchy = 1.2 + rng.uniform(0, 0.6) * smooth_noise(rng, depth_mm.shape, len(depth_mm) * 200 / size[0])
        levels = (level * patchy.clip(0, 1)).astype(np.float32)
        shape = list(Shape)[rng.choice(len(Shape), p=_SHAPE_CHANCES)]
        small = small_opacities(rng, shape, levels, depth_mm, size)
        # Scarred lung pulls on and thins out its neighbours, so the lung as a whole hardly gains in density.
        thickness += small.thickness_mm - blurred(small.thickness_mm, 30) * np.float32(rng.uniform(0.5, 1))
        labels = (ROUNDED if shape.rounded else IRREGULAR, shape.size_class)
        boxes.append(np.hstack([small.boxes, np.tile(labels, (len(small.boxes), 1))]))
    deep = depth_mm > 0.75 * depth_mm.max()
    for _ in range(masses):
        row, column = (int((index + rng.random()) * size[0] / len(deep)) for index in random_point(rng, deep))
        long_axis_mm = log_uniform(rng, 15, 85)
        added = mass(rng, size, (row, column), long_axis_mm, MM_PER_PX) * np.float32(rng.uniform(0.45, 1))
        added = blurred(added, long_axis_mm * log_uniform(rng, 0.015, 0.11) / MM_PER_PX)
        x, y, width, height = cv2.boundingRect((added > 0.25 * added.max()).astype(np.uint8))
        thickness += added * cv2.resize((depth_mm / 110).clip(max=1), size[::-1])
        boxes.append(np.array([[x + width / 2, y + height / 2, width, height, ROUNDED, LARGE_LEVEL]]))
    if level > 0:
        # Dense nodules hide the vessels.
        hidden = cv2.resize(levels, size[::-1]) * np.float32(rng.uniform(0, 0.06))
        pixels = pixels - (blurred(pixels, 1.5) - blurred(pixels, 6)) * hidden
    return Painted(attenuated(pixels, thickness, rng), levels, np.vstack(boxes))
