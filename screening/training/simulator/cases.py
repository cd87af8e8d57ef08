"""A simulated patient: disease laid out zone by zone, and its true classification."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from screening.analysis.large_opacities import axes_mm
from screening.analysis.opacities import LungField
from screening.analysis.staging import level_of, profusion_at
from screening.analysis.zones import ZONES
from screening.errors import ScreeningError
from screening.imaging.radiograph import Array
from screening.networks.anchors import MM_PER_PX
from screening.standards import ilo
from screening.standards.classification import Classification
from screening.standards.reading import LargeOpacity, Profusion, Reading, Shape, Zone, ZoneGrade
from screening.training.augment import blurred, pick
from screening.training.simulator.disease import (
    HIGHEST_LEVEL,
    Disease,
    Focus,
    Painted,
    random_focus,
    random_shape,
    render,
)

Renderer = Callable[[Generator, Array, Array, Disease], Painted]
_LONG_AXES_MM = {"A": (24, 45), "B": (35, 65), "C": (90, 140)}
_AGGREGATION_MM = (30, 50)
_ATTEMPTS = 12


@dataclass(frozen=True)
class Order:
    """What to paint. An empty order gives a random case, with each stage about as likely."""

    profusion: Profusion | None = None
    shape: Shape | None = None
    zones: Collection[Zone] = ()
    large_opacity: str | None = None
    aggregation: bool = False
    mass_form: str | None = None
    coalescing: bool = False
    plaques: bool = False


def simulate_case(
    rng: Generator, field: LungField, depth_mm: Array, order: Order, renderer: Renderer = render
) -> tuple[Painted, Classification]:
    """Paints the ordered disease into the lungs, and gives it with its true classification."""
    shape = order.shape or random_shape(rng)
    levels = _zone_levels(rng, order, shape)
    category = order.large_opacity
    is_left_to_chance = not (order.profusion or order.zones or category or order.aggregation)
    if is_left_to_chance and max(levels.values()) >= 3 and rng.random() < 0.3:
        category = pick(rng, "AABBC")
    lungs = (field.zones > 0).astype(np.float32)
    by_zone = np.array([0, *levels.values()], np.float32)[field.zones]
    level_map = blurred(by_zone, 3) / (blurred(lungs, 3) + 1e-3)
    for _ in range(_ATTEMPTS):
        masses = _masses(rng, field, depth_mm, category)
        aggregations = []
        if order.aggregation:
            aggregations = [_upper(rng, field, depth_mm, side, _AGGREGATION_MM) for side in "RL"]
        disease = Disease(
            level_map, shape, masses, aggregations, order.mass_form, order.coalescing, order.plaques
        )
        painted = renderer(rng, field.pixels, depth_mm, disease)
        sizes_mm = [axes_mm(np.argwhere(outline) * MM_PER_PX) for outline in painted.outlines]
        large = tuple(LargeOpacity(Zone.RU, *axes) for axes in sizes_mm)
        if ilo.large_opacity_category(Reading({}, large), field.area_mm2(Zone.RU)) == category:
            return painted, Classification(
                shape=f"{shape}/{shape}" if any(levels.values()) else None,
                zones={zone: ZoneGrade(profusion_at(level)) for zone, level in levels.items()},
                large_opacity=category,
                largest_mm=max(sizes_mm, default=None),
                aggregation=order.aggregation,
            ).completed()
    raise ScreeningError(f"these lungs have no room for large opacities of category {category}")


def _masses(rng: Generator, field: LungField, depth_mm: Array, category: str | None) -> list[Focus]:
    """Massive fibrosis lies in one lung for category A, and in both for B and C."""
    sides = ["R", "L"] if category in ("B", "C") else [pick(rng, "RL")]
    if not category:
        return []
    return [_upper(rng, field, depth_mm, side, _LONG_AXES_MM[category]) for side in sides]


def _peak_level(rng: Generator, order: Order) -> int:
    if order.profusion:
        return max(level_of(order.profusion), 0)
    return int(rng.integers(2, HIGHEST_LEVEL + 1))


def _zone_levels(rng: Generator, order: Order, shape: Shape) -> dict[Zone, int]:
    """Each zone's level. Rounded opacities begin in the upper zones, and irregular in the lower."""
    peak = _peak_level(rng, order)
    if order.profusion or order.zones:
        return {zone: peak if zone in (order.zones or Zone) else 0 for zone in Zone}
    if not (order.large_opacity or order.aggregation) and rng.random() < 0.25:
        peak = int(rng.random() < 0.25)
    zones_from_peak = [0, 1, 2] if shape.rounded else [2, 1, 0]
    fall = np.tile(zones_from_peak, 2) * rng.uniform(0, 2)
    levels = (peak - fall - rng.uniform(0, 0.8, len(Zone))).round().clip(0)
    return dict(zip(Zone, levels.astype(int).tolist(), strict=True))


def _upper(
    rng: Generator, field: LungField, depth_mm: Array, side: str, sizes_mm: tuple[float, float]
) -> Focus:
    """A focus where the upper two zones of one lung are deepest."""
    numbers = [number for number, zone in ZONES.items() if zone.side == side][:2]
    depth = depth_mm * np.isin(field.zones, numbers)
    return random_focus(rng, depth >= 0.9 * depth.max(), len(field.pixels), rng.uniform(*sizes_mm))
