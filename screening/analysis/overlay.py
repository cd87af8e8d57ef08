"""Draws findings on the film, for a reader to check at a glance."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from screening.analysis.change import Change, ChangedRegion
from screening.analysis.findings import FINDING_WORDS, NamedFinding, Opacity, Pneumoconiosis
from screening.analysis.large_opacities import measured
from screening.analysis.lungs import Chest
from screening.analysis.places import HeatMap
from screening.analysis.screener import Screening
from screening.analysis.sides import MASK_PX
from screening.analysis.zones import ZONES, zone_map
from screening.imaging.radiograph import Array, resized, to_bytes
from screening.standards.reading import Profusion

_LONG_SIDE_PX = 720
_BLUE = (235, 190, 90)
_AMBER = (40, 190, 255)
_RED = (70, 70, 255)
_WHITE = (255, 255, 255)
_CHANGE_COLOURS = {
    Change.DENSER: (255, 90, 255),
    Change.CLEARER: (120, 230, 120),
    Change.MORE_SMALL_OPACITIES: (80, 255, 255),
}
_HEAT = (0, 35, 110)
_HEAT_CELLS = 66
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_FONT_SCALE = 0.55
_LINE_PX = 22
_JPEG_QUALITY = 80


def draw_overlay(screening: Screening) -> Array | None:
    """A BGR picture of the upright film with its findings, or None if it was not screened."""
    chest = screening.chest
    triage = screening.findings.triage
    dust = screening.findings.pneumoconiosis
    if chest is None or triage is None or dust is None:
        return None
    px_per_mm = _LONG_SIDE_PX / max(chest.extent_mm)
    width, height = (math.ceil(side_mm * px_per_mm) for side_mm in chest.extent_mm)
    picture = cv2.cvtColor(to_bytes(resized(chest.film.pixels, width, height)), cv2.COLOR_GRAY2BGR)
    if triage.flagged and screening.heat_map is not None:
        picture = _with_heat(picture, screening.heat_map)
    _draw_zones(picture, chest, dust)
    for opacity in screening.opacities:
        # Vessels seen end-on get boxes in any lung. In a zone graded clear they would mislead.
        grade = dust.zones.get(opacity.zone)
        if opacity.shape is None or (grade and grade.profusion != Profusion.P0_0):
            _draw_opacity(picture, opacity, px_per_mm)
    _draw_named_findings(picture, triage.findings, px_per_mm)
    _label(picture, "Unverified AI output", 8, height - 10, _WHITE)
    return picture


def draw_changes(
    picture: Array, regions: Sequence[ChangedRegion], extent_mm: tuple[float, float], since: str
) -> None:
    """Marks changed regions on the overlay of a film of this size. `since` names the prior film."""
    for region in regions:
        colour = _CHANGE_COLOURS[region.change]
        _draw_outline(picture, region.outline, _LONG_SIDE_PX / max(extent_mm), colour)
    changes = dict.fromkeys(region.change for region in regions)
    key = [(f"{change} since {since}", _CHANGE_COLOURS[change]) for change in changes]
    lines = key or [(f"no change marked since {since}", _WHITE)]
    for line, (words, colour) in enumerate(lines, start=1):
        _label(picture, words, 8, len(picture) - 10 - line * _LINE_PX, colour)


def _with_heat(picture: Array, heat_map: HeatMap) -> Array:
    frame = heat_map.frame
    rows, columns = picture.shape[:2]
    smooth = cv2.resize(heat_map.values, (_HEAT_CELLS, _HEAT_CELLS), interpolation=cv2.INTER_CUBIC)
    tint = smooth.clip(0, 1)[..., None] ** 2 * _HEAT
    to_film = [
        [frame.width * columns / _HEAT_CELLS, 0, frame.left * columns],
        [0, frame.height * rows / _HEAT_CELLS, frame.top * rows],
    ]
    placed = cv2.warpAffine(tint.astype(np.uint8), np.array(to_film), (columns, rows))
    return cv2.add(picture, placed)


def _draw_opacity(picture: Array, opacity: Opacity, px_per_mm: float) -> None:
    x = round(opacity.x_mm * px_per_mm)
    y = round(opacity.y_mm * px_per_mm)
    dx = round(opacity.width_mm * px_per_mm / 2)
    dy = round(opacity.height_mm * px_per_mm / 2)
    if opacity.shape:
        cv2.ellipse(picture, (x, y), (dx + 1, dy + 1), 0, 0, 360, _AMBER)
        return
    if opacity.outline:
        _draw_outline(picture, opacity.outline, px_per_mm, _RED)
    else:
        cv2.rectangle(picture, (x - dx, y - dy), (x + dx, y + dy), _RED, 2)
    axes = measured(opacity)
    size = f"{axes.long_axis_mm:.0f} x {axes.short_axis_mm:.0f} mm"
    _label(picture, size, x - dx, y - dy - 6, _RED)


def _draw_outline(
    picture: Array,
    corners_mm: Sequence[tuple[float, float]],
    px_per_mm: float,
    colour: tuple[int, int, int],
) -> None:
    corners = np.rint(np.multiply(corners_mm, px_per_mm)).astype(np.int32)
    cv2.polylines(picture, [corners], True, colour, 2, cv2.LINE_AA)


def _draw_named_findings(
    picture: Array, findings: Sequence[NamedFinding], px_per_mm: float
) -> None:
    """Each finding gets a ring, and a line from it to its name, which stands above the lungs."""
    for line, finding in enumerate(findings, start=1):
        words = f"{FINDING_WORDS[finding.name]}?"
        centre = (round(finding.x_mm * px_per_mm), round(finding.y_mm * px_per_mm))
        (width, _), _ = cv2.getTextSize(words, _FONT, _FONT_SCALE, 1)
        is_on_the_right = finding.zone.side == "R"
        left = 8 if is_on_the_right else picture.shape[1] - 8 - width
        baseline = line * _LINE_PX
        start = np.array([left + width if is_on_the_right else left, baseline])
        towards = (centre - start) / max(float(np.hypot(*(centre - start))), 1)
        end = np.rint(centre - towards * _LINE_PX).astype(int)
        cv2.line(picture, start.tolist(), end.tolist(), _WHITE, 1, cv2.LINE_AA)
        cv2.circle(picture, centre, _LINE_PX, _WHITE, 1, cv2.LINE_AA)
        _label(picture, words, left, baseline, _WHITE)


def _draw_zones(picture: Array, chest: Chest, dust: Pneumoconiosis) -> None:
    zones = zone_map(chest.sides)
    scale = np.array(picture.shape[1::-1]) / MASK_PX
    for number, zone in ZONES.items():
        inside = (zones == number).astype(np.uint8)
        outlines, _ = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_TC89_L1)
        if not outlines or zone not in dust.zones:
            continue
        scaled = [((outline + 0.5) * scale).astype(np.int32) for outline in outlines]
        cv2.polylines(picture, scaled, True, _BLUE, 1, cv2.LINE_AA)
        _, top, _, height = cv2.boundingRect(np.vstack(scaled))
        profusion = dust.zones[zone].profusion
        x = 6 if zone.side == "R" else picture.shape[1] - 70
        colour = _AMBER if profusion.category else _BLUE
        _label(picture, f"{zone} {profusion}", x, top + height // 2, colour)


def _label(picture: Array, text: str, x: int, y: int, colour: tuple[int, int, int]) -> None:
    (width, height), below = cv2.getTextSize(text, _FONT, _FONT_SCALE, 1)
    corners = (x - 3, y - height - 3), (x + width + 3, y + below)
    cv2.rectangle(picture, *corners, (0, 0, 0), cv2.FILLED)
    cv2.putText(picture, text, (x, y), _FONT, _FONT_SCALE, colour, 1, cv2.LINE_AA)


def encoded(picture: Array, suffix: str) -> bytes:
    """A picture as the content of a `.png` or `.jpg` file."""
    options = [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY] if suffix == ".jpg" else []
    return cv2.imencode(suffix, picture, options)[1].tobytes()


def decoded(content: bytes) -> Array | None:
    """The picture that `encoded` was given, or None if the content is damaged."""
    return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR) if content else None
