"""Chests to compare in tests: sketches that need no network, and a real pair."""

from dataclasses import replace

import cv2
import numpy as np

from screening.analysis.sides import LEFT, MASK_PX, RIGHT
from screening.analysis.sketch import Sketch
from screening.imaging.radiograph import from_bytes, to_bytes
from tests import films

NEW_MASS_PX = (150, 360)
MASS_AT_MM = (105, 135)
_SIDE_MM = 384.0


def chest_sketch():
    """Two dark lungs with ribs and markings, in a lighter body."""
    sides = np.zeros((MASK_PX, MASK_PX), np.uint8)
    cv2.ellipse(sides, (78, 190), (42, 150), 0, 180, 360, RIGHT, cv2.FILLED)
    cv2.ellipse(sides, (176, 196), (40, 154), 0, 180, 360, LEFT, cv2.FILLED)
    y, x = np.mgrid[:MASK_PX, :MASK_PX]
    ribs = 0.06 * np.sin((y - 0.004 * (x - 128) ** 2) / 3)
    noise = np.random.default_rng(0).normal(0, 0.15, sides.shape)
    lungs = cv2.GaussianBlur((sides > 0).astype(float), (0, 0), 3)
    pixels = 0.75 + lungs * (ribs - 0.45) + cv2.GaussianBlur(noise, (0, 0), 2)
    return Sketch(to_bytes(pixels), sides, (_SIDE_MM, _SIDE_MM))


def with_mass(sketch):
    """The chest with a mass of 27 mm in its right lung."""
    centre = [round(mm * MASK_PX / _SIDE_MM) for mm in MASS_AT_MM]
    mass = cv2.circle(np.zeros(sketch.grey.shape, np.float32), centre, 9, 0.2, cv2.FILLED)
    return replace(sketch, grey=to_bytes(from_bytes(sketch.grey) + cv2.blur(mass, (3, 3))))


def real_pair():
    """A real chest of 600 px, and the same one framed otherwise and with a new mass."""
    pixels = films.chest(600)
    mass = cv2.circle(np.zeros(pixels.shape, np.float32), NEW_MASS_PX, 25, 900, cv2.FILLED)
    return pixels[10:, 15:], (pixels + cv2.blur(mass, (9, 9))).clip(0, 4095).astype(np.uint16)
