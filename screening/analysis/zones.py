"""The six lung zones."""

import numpy as np

from screening.analysis.lungs import LEFT, RIGHT
from screening.imaging.radiograph import Array
from screening.standards.reading import Zone

ZONES = dict(enumerate(Zone, start=1))
"""The numbers in a zone map. Outside the lungs it holds 0."""


def zone_map(sides: Array) -> Array:
    """Cuts each lung in thirds between its apex and the dome of its diaphragm."""
    zones = np.zeros_like(sides)
    for side, upper in ((RIGHT, 1), (LEFT, 4)):
        lung = sides == side
        if lung.any():
            apex = int(lung.any(1).argmax())
            third = (np.arange(len(sides)) - apex) * 3 // max(_dome(lung, side) - apex, 1)
            zones += lung * (upper + third.clip(0, 2)).astype(zones.dtype)[:, None]
    return zones


def _dome(lung: Array, side: int) -> int:
    """The highest row that the lung's lower edge reaches, away from the chest wall and the heart."""
    columns = np.flatnonzero(lung.any(0))
    from_wall = columns if side == RIGHT else columns[::-1]
    over_dome = from_wall[len(columns) // 8 : max(len(columns) * 2 // 5, 1)]
    lower_edge = len(lung) - lung[::-1, over_dome].argmax(0)
    # On the left the heart can still intrude, so the dome is never put far above the lung's lowest point.
    rows = np.flatnonzero(lung.any(1))
    return int(max(lower_edge.min(), rows[0] + 0.8 * (rows[-1] + 1 - rows[0])))
