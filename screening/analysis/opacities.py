"""Runs the opacity detector on the lungs, and returns what it saw in millimetres."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from screening.analysis.findings import Opacity
from screening.analysis.lungs import Box, Chest
from screening.analysis.zones import ZONE_NUMBERS, ZONES, zone_map
from screening.imaging.radiograph import Array, resized
from screening.networks.anchors import (
    LARGE_LEVEL,
    MM_PER_PX,
    ROUNDED,
    SMALL_CONFIDENCE,
    decode,
    suppress,
)
from screening.networks.layout import STRIDES
from screening.standards.reading import SMALL_OPACITY_LIMITS_MM, Shape, Zone

_MARGIN_MM = 6
_LONGEST_MM = 480
_ZONE_CELL_PX = 4
_ROUNDING_MM = 0.1


@dataclass(frozen=True)
class LungField:
    """The part of a film that holds the lungs, on the detector's grid.

    `zones` is a zone map that covers it at a quarter of the size.
    """

    pixels: Array
    zones: Array
    left_mm: float
    top_mm: float

    def zone_at(self, x: float, y: float) -> Zone | None:
        """The zone at a point of `pixels`."""
        row, column = int(y // _ZONE_CELL_PX), int(x // _ZONE_CELL_PX)
        inside = 0 <= row < self.zones.shape[0] and 0 <= column < self.zones.shape[1]
        return ZONES.get(int(self.zones[row, column])) if inside else None

    def area_mm2(self, zone: Zone) -> float:
        """A zone's projected area."""
        cell_count = int(np.count_nonzero(self.zones == ZONE_NUMBERS[zone]))
        return cell_count * (_ZONE_CELL_PX * MM_PER_PX) ** 2


def lung_field(chest: Chest) -> LungField:
    """The lungs with a margin, resampled by the pixel spacing to the detector's grid."""
    film_width_mm, film_height_mm = chest.extent_mm
    box = chest.box
    width = _field_side_px(box.width * film_width_mm)
    height = _field_side_px(box.height * film_height_mm)
    x, y = (box.left + box.right) / 2, (box.top + box.bottom) / 2
    half_width = width * MM_PER_PX / film_width_mm / 2
    half_height = height * MM_PER_PX / film_height_mm / 2
    field = Box(x - half_width, y - half_height, x + half_width, y + half_height)
    rows = _cell_centres(field.top, field.height, height, len(chest.sides))
    columns = _cell_centres(field.left, field.width, width, len(chest.sides))
    # The border of zeros is what a cell gets that lies past the film's edge.
    bordered = np.pad(zone_map(chest.sides), 1)
    return LungField(
        pixels=field.cut(chest.film.pixels, width, height),
        zones=bordered.take(rows + 1, 0, mode="clip").take(columns + 1, 1, mode="clip"),
        left_mm=field.left * film_width_mm,
        top_mm=field.top * film_height_mm,
    )


def _field_side_px(lungs_mm: float) -> int:
    """A side that holds the lungs, and that the detector's coarsest stride divides."""
    side_mm = min(lungs_mm + 2 * _MARGIN_MM, _LONGEST_MM)
    return int(np.ceil(side_mm / MM_PER_PX / STRIDES[-1])) * STRIDES[-1]


def _cell_centres(start: float, extent: float, side_px: int, map_px: int) -> Array:
    """Where the field's zone cells lie along one axis of the whole film's zone map."""
    count = side_px // _ZONE_CELL_PX
    return ((start + (np.arange(count) + 0.5) * extent / count) * map_px).astype(int)


def contrast_range(pixels: Array) -> tuple[float, float]:
    """The greys of the darkest lung and of the mediastinum, which dust disease hardly moves."""
    low, high = np.percentile(pixels[::12, ::12], (3, 95))
    return float(low), float(max(high, low + 0.02))


def detail_enhanced(pixels: Array, low: float, high: float) -> Array:
    """The pixels with structures under about 25 mm amplified, since small opacities are faint."""
    rows, columns = pixels.shape
    small = resized(pixels, columns // 8, rows // 8)
    background = cv2.resize(cv2.GaussianBlur(small, (0, 0), 2.5), (columns, rows))
    span = high - low
    # Detail has a gain of 12 and the background one of 3, about a grey a third of the way up.
    offset = -3 * (low + span / 3) / span
    enhanced = cv2.addWeighted(pixels, 12 / span, background, -9 / span, offset)
    clipped: Array = enhanced.clip(-5, 5, out=enhanced)
    return clipped


def detector_input(field: LungField) -> Array:
    """The detector's input, which is the whole field with its detail enhanced."""
    return detail_enhanced(field.pixels, *contrast_range(field.pixels))


def large_candidates(field: LungField, outputs: tuple[Array, ...], confidence: float) -> Array:
    """The coarsest head's boxes that are centred in a lung and long enough to be large opacities.

    They have the form that `anchors.decode` gives.
    """
    found = suppress(decode(outputs[LARGE_LEVEL], LARGE_LEVEL, confidence), large=True)
    long_axes_mm = found[:, 2:4].max(1).round(1) * MM_PER_PX
    is_long_enough = long_axes_mm > SMALL_OPACITY_LIMITS_MM[-1] + _ROUNDING_MM
    is_in_lung = np.array([bool(field.zone_at(x, y)) for x, y in found[:, :2]], bool)
    return found.compress(is_long_enough & is_in_lung, axis=0)


def boxed_large_opacities(
    field: LungField, outputs: tuple[Array, ...], confidence: float
) -> list[Opacity]:
    """The large opacities by the detector's boxes, for triage that cannot outline them."""
    return list(_measured(field, large_candidates(field, outputs, confidence), large=True))


def find_small_opacities(field: LungField, outputs: tuple[Array, ...]) -> list[Opacity]:
    """Every small opacity whose centre is in a lung."""
    by_level = [decode(outputs[level], level, SMALL_CONFIDENCE) for level in range(LARGE_LEVEL)]
    return list(_measured(field, suppress(np.vstack(by_level), large=False), large=False))


def _measured(field: LungField, found: Array, *, large: bool) -> Iterator[Opacity]:
    for x, y, width, height, _, kind in found.tolist():
        zone = field.zone_at(x, y)
        if zone is None:
            continue
        width_mm = round(width * MM_PER_PX, 1)
        height_mm = round(height * MM_PER_PX, 1)
        yield Opacity(
            x_mm=round(field.left_mm + x * MM_PER_PX, 1),
            y_mm=round(field.top_mm + y * MM_PER_PX, 1),
            width_mm=width_mm,
            height_mm=height_mm,
            shape=None if large else _small_shape(width_mm, height_mm, rounded=kind == ROUNDED),
            zone=zone,
        )


def _small_shape(width_mm: float, height_mm: float, *, rounded: bool) -> Shape:
    """A rounded opacity is sized by its diameter, and an irregular one by its width."""
    size_mm = (width_mm + height_mm) / 2 if rounded else min(width_mm, height_mm)
    return Shape.from_size(min(size_mm, SMALL_OPACITY_LIMITS_MM[-1]), rounded=rounded)
