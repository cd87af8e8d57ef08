"""Large opacities, as the shipped AMFNet finds and outlines them."""

from collections.abc import Iterator

import cv2
import numpy as np

from screening.analysis.findings import Opacity
from screening.analysis.lungs import Box, Chest
from screening.analysis.places import nearest_zone
from screening.imaging.radiograph import Array
from screening.networks.layout import LEARNT_FINDINGS, OUTLINE_CELLS
from screening.runtime.runner import Outputs
from screening.standards.reading import SMALL_OPACITY_LIMITS_MM, LargeOpacity

THRESHOLD = "large_opacity"
"""The key of triage's threshold for a large opacity. Without it, the detector's boxes serve."""
_MAP = 1 + LEARNT_FINDINGS.index("large_opacity")
_PX_PER_CELL = 4
_PX_PER_PATCH = OUTLINE_CELLS * _PX_PER_CELL
_FALL_AT_THE_EDGE = 3.0
"""An opacity's patches have log odds within this much of its best patch's."""
_MOST_OPACITIES = 6
_USED_UP = -30.0
"""The log odds given to patches that an opacity has claimed, so that none is found twice."""
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def strongest_evidence(outputs: Outputs) -> float:
    """The log odds of the likeliest large opacity on a film."""
    return float(_evidence(outputs[1][_MAP]).max())


def find_large_opacities(
    outputs: Outputs, chest: Chest, frame: Box, threshold: float
) -> list[Opacity]:
    """Each opacity whose evidence reaches the threshold, and whose outline is over 10 mm long."""
    extent_mm = np.array(chest.extent_mm)
    found = []
    for region in _regions(outputs, threshold):
        [edge, *_], _ = cv2.findContours(region, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_TC89_L1)
        in_frame = (edge[:, 0] + 0.5) / len(region)
        in_film = in_frame * (frame.width, frame.height) + (frame.left, frame.top)
        outline_mm = (in_film * extent_mm).round(1)
        if axes_mm(outline_mm)[0] <= SMALL_OPACITY_LIMITS_MM[-1]:
            continue
        centre_mm = (outline_mm.min(0) + outline_mm.max(0)) / 2
        x_mm, y_mm = centre_mm.round(1).tolist()
        width_mm, height_mm = np.ptp(outline_mm, axis=0).round(1).tolist()
        zone = nearest_zone(chest, tuple(centre_mm / extent_mm))
        outline = tuple((x, y) for x, y in outline_mm.tolist())
        found.append(Opacity(x_mm, y_mm, width_mm, height_mm, None, zone, outline))
    return found


def measured(opacity: Opacity) -> LargeOpacity:
    """A large opacity's long and short axes: those of its outline, or else the sides of its box."""
    if opacity.outline:
        return LargeOpacity(opacity.zone, *axes_mm(np.array(opacity.outline)))
    short_mm, long_mm = sorted((opacity.width_mm, opacity.height_mm))
    return LargeOpacity(opacity.zone, long_mm, short_mm)


def axes_mm(points_mm: Array) -> tuple[float, float]:
    """The longest distance between any two of the points, and their extent across that line."""
    corners = cv2.convexHull(points_mm.astype(np.float32))[:, 0]
    chords = (corners[:, None] - corners).reshape(-1, 2)
    longest = chords[np.hypot(*chords.T).argmax()]
    long_mm = float(np.hypot(*longest))
    across = np.array([-longest[1], longest[0]]) / max(long_mm, 1e-6)
    return round(long_mm, 1), round(float(np.ptp(corners @ across)), 1)


def _evidence(log_odds: Array) -> Array:
    """Each patch's odds with those of its neighbours, so that a border does not halve them."""
    odds = np.exp(log_odds.astype(np.float64))
    summed = cv2.filter2D(odds, -1, _NEIGHBOURS, borderType=cv2.BORDER_CONSTANT)
    evidence: Array = np.log(summed)
    return evidence


def _regions(outputs: Outputs, threshold: float) -> Iterator[Array]:
    """A mask of each opacity in the network's frame, the plainest first."""
    _, maps, _, [outline], _ = outputs
    log_odds = maps[_MAP].copy()
    evidence = _evidence(log_odds)
    if evidence.max() < threshold:
        return
    side_px = len(log_odds) * _PX_PER_PATCH
    inside = cv2.resize(outline, (side_px, side_px), interpolation=cv2.INTER_CUBIC)
    for _ in range(_MOST_OPACITIES):
        is_candidate = _around(evidence == evidence.max())
        peak = np.where(is_candidate, log_odds, -np.inf).argmax()
        region = _region_at(peak, log_odds, inside)
        yield region.astype(np.uint8)
        covered = cv2.resize(
            region.astype(np.float32), log_odds.shape, interpolation=cv2.INTER_AREA
        )
        log_odds[_around(covered > 0)] = _USED_UP
        inside[region] = -np.inf
        evidence = _evidence(log_odds)
        if evidence.max() < threshold:
            return


def _region_at(peak: np.intp, log_odds: Array, inside: Array) -> Array:
    """The mask of the opacity whose best patch has the flat index `peak`.

    `log_odds` are the patches'. `inside` has each pixel's log odds of lying within an outline.
    """
    patches = _piece_at(log_odds >= log_odds.flat[peak] - _FALL_AT_THE_EDGE, peak)
    # The outline means something only near an opacity.
    near = np.where(_enlarged(_around(patches)), inside, -np.inf)
    is_peak = np.arange(log_odds.size).reshape(log_odds.shape) == peak
    seed = np.where(_enlarged(is_peak), near, -np.inf).argmax()
    # A faint opacity ends where the network is half as sure as in its middle.
    half_as_sure = -np.logaddexp(0, np.log(2) - near.flat[seed])
    return _piece_at(near >= half_as_sure, seed)


def _around(patches: Array) -> Array:
    grown: Array = cv2.dilate(patches.astype(np.uint8), _NEIGHBOURS) > 0
    return grown


def _enlarged(patches: Array) -> Array:
    return patches.repeat(_PX_PER_PATCH, 0).repeat(_PX_PER_PATCH, 1)


def _piece_at(mask: Array, index: np.intp) -> Array:
    """The connected part of a mask that holds the cell with this flat index."""
    _, pieces = cv2.connectedComponents(mask.astype(np.uint8))
    piece: Array = pieces == pieces.flat[index]
    return piece
