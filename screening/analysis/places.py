"""Where on the film AMFNet sees something, and what it calls it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from screening.analysis.findings import NamedFinding
from screening.analysis.lungs import Box, Chest
from screening.analysis.zones import ZONES, zone_map
from screening.imaging.radiograph import Array
from screening.networks.layout import NAMED_FINDINGS, NORMAL
from screening.runtime.runner import Outputs
from screening.standards.reading import Zone

_FAINTEST_PEAK = 0.2
"""A heat map whose peak is less likely than this is not stretched to full brightness."""
_LEAST_LOGIT_TO_NAME = -1.0
"""Whatever its threshold, a finding that the network gives under about one in four is not named."""
Point = tuple[float, float]
"""The x and y of a place, in fractions of the film's width and height."""


@dataclass(frozen=True)
class HeatMap:
    """How abnormal each place within `frame` looks, from 0 to 1."""

    values: Array
    frame: Box

    @property
    def peak(self) -> Point:
        """The place that looks most abnormal."""
        return _peak(self.values, self.frame)


def patch_heat_map(outputs: Outputs, frame: Box) -> HeatMap:
    """The shipped AMFNet's heat map: each patch's probability of being abnormal."""
    abnormal_map = outputs[1][0].astype(np.float64)
    probabilities = 1 / (1 + np.exp(-abnormal_map))
    return HeatMap(probabilities / max(float(probabilities.max()), _FAINTEST_PEAK), frame)


def class_heat_map(outputs: Outputs, frame: Box) -> HeatMap:
    """The heat map of the paper's AMFNet: where the likeliest class outweighs "normal"."""
    maps = outputs[1]
    evidence = np.delete(maps - maps[NORMAL], NORMAL, axis=0)
    strongest = evidence[evidence.mean((1, 2)).argmax()].clip(0)
    return HeatMap(strongest / max(float(strongest.max()), 1.0), frame)


def naming_threshold(finding: str) -> str:
    """The key of a finding's threshold. A version that lacks it never names that finding."""
    return f"named_{finding}"


def named_findings(
    outputs: Outputs, chest: Chest, frame: Box, thresholds: Mapping[str, float]
) -> tuple[NamedFinding, ...]:
    """The findings that pass their thresholds, the plainest first, each at its map's peak."""
    _, maps, logits, *_ = outputs
    width_mm, height_mm = chest.extent_mm
    by_margin = []
    for index, name in enumerate(NAMED_FINDINGS):
        threshold = max(thresholds.get(naming_threshold(name), math.inf), _LEAST_LOGIT_TO_NAME)
        margin = float(logits[index]) - threshold
        if margin >= 0:
            x, y = _peak(maps[1 + index], frame)
            zone = nearest_zone(chest, (x, y))
            finding = NamedFinding(name, zone, round(x * width_mm, 1), round(y * height_mm, 1))
            by_margin.append((margin, finding))
    by_margin.sort(key=lambda pair: -pair[0])
    return tuple(finding for _, finding in by_margin)


def nearest_zone(chest: Chest, point: Point) -> Zone:
    """The zone that a place lies in, or else the nearest one."""
    zones = zone_map(chest.sides)
    rows, columns = np.nonzero(zones)
    x, y = np.multiply(point, len(zones))
    nearest = np.hypot(columns - x, rows - y).argmin()
    return ZONES[int(zones[rows[nearest], columns[nearest]])]


def _peak(values: Array, frame: Box) -> Point:
    """The centre of the highest cell of a square map that covers `frame`."""
    row, column = divmod(int(values.argmax()), len(values))
    x = frame.left + (column + 0.5) / len(values) * frame.width
    y = frame.top + (row + 0.5) / len(values) * frame.height
    return min(max(x, 0), 1), min(max(y, 0), 1)
