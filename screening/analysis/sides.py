"""The map of a film's two lungs."""

import cv2
import numpy as np

from screening.imaging.radiograph import Array

MASK_PX = 256
RIGHT = 1
LEFT = 2
"""The values in a map of sides, by the patient's side. Outside the lungs it holds 0."""
_ISLAND_RATIO = 5
"""A piece of lung is a stray island if the largest piece is this many times its size."""


def lung_sides(logits: Array) -> Array:
    """The U-Net's two maps as one map of sides, without stray islands or holes."""
    sides = np.zeros((MASK_PX, MASK_PX), np.uint8)
    for side, logit in zip((RIGHT, LEFT), logits, strict=True):
        inside = cv2.resize(logit, sides.shape, interpolation=cv2.INTER_CUBIC) > 0
        outlines, _ = cv2.findContours(
            inside.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
        )
        smallest = max(map(cv2.contourArea, outlines), default=0) / _ISLAND_RATIO
        kept = [outline for outline in outlines if cv2.contourArea(outline) > smallest]
        cv2.drawContours(sides, kept, -1, (side,), cv2.FILLED)
    return sides


def hull(mask: Array) -> Array:
    """A mask's convex hull. That of both lungs takes in all that lies between them."""
    filled = np.zeros(mask.shape, np.uint8)
    points = cv2.findNonZero((mask > 0).view(np.uint8))
    if points is not None:
        cv2.fillConvexPoly(filled, cv2.convexHull(points), (1,))
    return filled > 0
