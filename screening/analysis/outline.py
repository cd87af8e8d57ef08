"""Keeps the lungs' outline out of the abdomen, and says when no lungs can have its shape.

`sides` covers an upright film, and holds 0, `RIGHT` or `LEFT`. The limits come from the `train`
and `val` films of the public collections.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from screening.analysis.sides import LEFT, RIGHT, lung_sides
from screening.imaging.radiograph import Array, from_bytes, stretched, to_bytes

_UNSURE_LOGIT = 1.5
_MOST_UNSURE_BASE = 0.24
"""The area that the U-Net is unsure of around a lung's lower half, as a share of that half."""
_BRIGHTENING_GAMMA = 0.5
_RIM = np.ones((3, 3), np.uint8)
"""Two looks at one edge differ by this much."""
_LEAST_OVERHANG = 0.07
"""A disputed piece is cut off if it hangs this share of the lung's height below the agreed part."""
_LEAST_AGREED = 0.5
"""With less than this share of a lung agreed on, it is dense, and its edge is anyone's guess."""
_LEAST_NECK = 0.25
"""Below a neck, the outline widens again by this share of the lung's greatest width."""
_WIDEST_NECK = 0.25
"""As a share of that width. The heart pinches a left lung too, but leaves more of it."""

_LEAST_SOLIDITY = 0.68
_WIDEST_LUNG = 0.62
_MOST_OVERLAP = 0.02
_MOST_APEX_GAP = 0.2
_MOST_BASE_GAP = 0.35
_TALLEST_LUNGS = 1.45
_SIDE_NAMES = {RIGHT: "right", LEFT: "left"}


@dataclass(frozen=True)
class _Bounds:
    """The box around a mask, in pixels. `right` and `bottom` lie just outside it."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def of(cls, mask: Array) -> "_Bounds":
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        return cls(x, y, x + width, y + height)

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def middle_row(self) -> int:
        return (self.top + self.bottom) // 2


def has_unsure_base(logits: Array) -> bool:
    """Whether the U-Net is unsure where a lung ends, as it is where it strays into the abdomen."""
    for logit in logits:
        lower_half = logit[_Bounds.of(logit > 0).middle_row :]
        unsure = np.count_nonzero(abs(lower_half) < _UNSURE_LOGIT)
        if unsure > _MOST_UNSURE_BASE * np.count_nonzero(lower_half > 0):
            return True
    return False


def other_tones(pixels: Array) -> tuple[Array, Array]:
    """The film with its greys spread evenly, and the film with its dark parts opened up."""
    full_range = stretched(pixels)
    equalised = from_bytes(cv2.equalizeHist(to_bytes(full_range)))
    return equalised, full_range ** np.float32(_BRIGHTENING_GAMMA)


def without_overhangs(sides: Array, looks: Sequence[Array]) -> Array:
    """The lungs without the pieces that hang below what all of the U-Net's `looks` agree on.

    Nothing else is taken away, since a disputed piece that lies higher may be a mass.
    """
    agreed_sides = without_gas(lung_sides(np.min(looks, axis=0)))
    trimmed = sides.copy()
    for side in (RIGHT, LEFT):
        lung = sides == side
        agreed = agreed_sides == side
        if agreed.sum() > _LEAST_AGREED * lung.sum():
            trimmed[_overhangs(lung, agreed)] = 0
    return trimmed


def _overhangs(lung: Array, agreed: Array) -> Array:
    bounds = _Bounds.of(agreed)
    disputed = lung & (cv2.dilate(agreed.view(np.uint8), _RIM, iterations=2) == 0)
    disputed[: bounds.middle_row] = False
    _, pieces = cv2.connectedComponents(disputed.view(np.uint8))
    far_below = pieces[bounds.bottom + round(_LEAST_OVERHANG * bounds.height) :]
    overhangs: Array = disputed & np.isin(pieces, np.unique(far_below))
    return overhangs


def without_gas(sides: Array) -> Array:
    """The lungs without a lobe that hangs from a neck, lower than the other lung reaches.

    That is gas in the stomach or the bowel, and the neck is the diaphragm.
    """
    trimmed = sides.copy()
    for side, other_side in ((RIGHT, LEFT), (LEFT, RIGHT)):
        lung = sides == side
        other = _Bounds.of(sides == other_side)
        widths = np.count_nonzero(lung, axis=1)
        neck = _neck(widths, other.middle_row) if other.height else None
        if neck is None:
            continue
        lobe_centre = np.average(np.arange(neck, len(widths)), weights=widths[neck:])
        if lobe_centre > other.bottom and widths[neck:].sum() < widths[:neck].sum():
            trimmed[neck:][lung[neck:]] = 0
    return trimmed


def _neck(widths: Array, first_row: int) -> int | None:
    """The row, from `first_row` down, at which a lung with these rows' widths is most pinched."""
    widest_above = np.maximum.accumulate(widths)
    widest_below = np.maximum.accumulate(widths[::-1])[::-1]
    pinch = np.minimum(widest_above, widest_below) - widths
    pinch[:first_row] = 0
    pinch[widths > _WIDEST_NECK * widths.max()] = 0
    if pinch.max() <= _LEAST_NECK * widths.max():
        return None
    return int(pinch.argmax())


def shape_fault(sides: Array, extent_mm: tuple[float, float]) -> str | None:
    """Why zones cannot be laid on this outline, on a film of this width and height."""
    return next(_shape_faults(sides, extent_mm), None)


def _shape_faults(sides: Array, extent_mm: tuple[float, float]) -> Iterator[str]:
    for side, name in _SIDE_NAMES.items():
        if _solidity(sides == side) < _LEAST_SOLIDITY:
            yield f"the {name} lung's outline is ragged or in pieces"
    right = _Bounds.of(sides == RIGHT)
    left = _Bounds.of(sides == LEFT)
    if not (right.height and left.height):
        return
    both = _Bounds.of(sides)
    if right.right - left.left > _MOST_OVERLAP * both.width:
        yield "the lungs' outlines cross"
    if max(right.width, left.width) > _WIDEST_LUNG * both.width:
        yield "one lung's outline is far wider than the other's"
    if abs(right.top - left.top) > _MOST_APEX_GAP * both.height:
        yield "one lung's outline begins far below the other's"
    if abs(right.bottom - left.bottom) > _MOST_BASE_GAP * both.height:
        yield "one lung's outline ends far below the other's"
    film_width_mm, film_height_mm = extent_mm
    if both.height * film_height_mm > _TALLEST_LUNGS * both.width * film_width_mm:
        yield "the lungs' outline is too long for its width"


def _solidity(lung: Array) -> float:
    """The share of its convex hull that a lung fills. A lung that is absent has no hollows."""
    outlines, _ = cv2.findContours(lung.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hull_area = cv2.contourArea(cv2.convexHull(np.vstack(outlines))) if outlines else 0
    return np.count_nonzero(lung) / hull_area if hull_area else 1.0
