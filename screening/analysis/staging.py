"""From the detector's output to zone grades, the ILO classification and a suggested GBZ stage."""

from collections.abc import Mapping, Sequence

import numpy as np

from screening.analysis.findings import Opacity, Pneumoconiosis, ZoneFindings
from screening.analysis.large_opacities import measured
from screening.analysis.lungs import Chest
from screening.analysis.opacities import LungField
from screening.analysis.opinion import TriageOpinion
from screening.analysis.zones import ZONES
from screening.imaging.radiograph import Array
from screening.standards import gbz70, ilo
from screening.standards.reading import Profusion, Reading, Zone, ZoneGrade

COARSEST_MM = 0.5
FIRST_VISIBLE_LEVEL = 0.5
FIRST_POSITIVE_LEVEL = 1.5
"""The first levels that round to 0/1 and to 1/0."""
_LARGE_SIZE_CLASS = 3
_SCORE_STEEPNESS = 0.8
_LEVELS_PER_LARGE_OPACITY = 2
_TRIAGE_WEIGHT = 0.4
"""In the score, triage's odds count this much beside the detector's."""
_LEAST_DOUBT = 0.01
"""Triage is never taken to be surer than this leaves, so that its odds stay finite."""


def level_of(profusion: Profusion) -> int:
    """The profusion as a level, which counts subcategories above 0/0."""
    return profusion.rank - Profusion.P0_0.rank


def profusion_at(level: float) -> Profusion:
    """The nearest subcategory, but never 0/-: the model cannot call a lung exceptionally clear."""
    return Profusion.from_rank(Profusion.P0_0.rank + max(level, 0))


def calibrated(levels: Array, thresholds: Mapping[str, float]) -> Array:
    """The levels that are reported, from each film's zone levels along the last axis.

    The offset says where 1/0 begins, and keeps healthy lungs below it. Once a film's worst zone is
    past that, such caution would only understate disease, so up to one subcategory is given back.
    The scale stretches what lies above 1/0.
    """
    offset = thresholds["profusion_offset"]
    scale = thresholds.get("profusion_scale", 1)
    shifted: Array = levels - offset
    worst = shifted.max(-1, keepdims=True, initial=0)
    shifted += (worst - FIRST_POSITIVE_LEVEL).clip(0, min(offset, 1))
    shifted += (shifted - FIRST_POSITIVE_LEVEL).clip(0) * (scale - 1)
    return shifted


def cell_levels(field: LungField, profusion_map: Array) -> dict[Zone, Array]:
    """The profusion head's levels in each zone that was found."""
    return in_each_zone(field, profusion_map[0])


def in_each_zone(field: LungField, cells: Array) -> dict[Zone, Array]:
    """The cells of a map that covers the field, for each zone that was found."""
    step = len(field.zones) // len(cells)
    zones = field.zones[step // 2 :: step, step // 2 :: step]
    by_zone = {zone: cells[zones == number] for number, zone in ZONES.items()}
    return {zone: inside for zone, inside in by_zone.items() if inside.size}


def zone_level(levels: Array) -> float:
    """A zone's level: the mean of its worse half, as a reader grades only the affected part."""
    return float(np.sort(levels)[len(levels) // 2 :].mean())


def assess(
    chest: Chest,
    field: LungField,
    profusion_map: Array,
    opacities: Sequence[Opacity],
    thresholds: Mapping[str, float],
    opinion: TriageOpinion,
) -> tuple[Pneumoconiosis, str | None]:
    """The findings of pneumoconiosis, and the reason if they have no stage."""
    cells = cell_levels(field, profusion_map)
    raw_levels = np.array([zone_level(each) for each in cells.values()])
    levels = calibrated(raw_levels, thresholds).tolist()
    grades = {
        zone: ZoneGrade(profusion_at(level), _spread(cells[zone]))
        for zone, level in zip(cells, levels, strict=True)
    }
    large = tuple(measured(opacity) for opacity in opacities if opacity.shape is None)
    reading = Reading(grades, large)
    staging = gbz70.stage(reading)
    obstacle = _obstacle(chest, reading, staging, opinion)
    affected = [zone for zone, grade in grades.items() if level_of(grade.profusion) > 0]
    shapes = [opacity.shape for opacity in opacities if opacity.shape and opacity.zone in affected]
    findings = Pneumoconiosis(
        score=_score(levels, len(large), opinion),
        flagged=ilo.needs_referral(reading),
        stage=None if obstacle else staging.stage,
        rule=None if obstacle else staging.rule,
        profusion=ilo.profusion(reading),
        shape=ilo.shape(shapes),
        large_opacity=ilo.large_opacity_category(reading, field.area_mm2(Zone.RU)),
        large_opacities=large,
        zones={
            zone: _zone_findings(zone, grades[zone], level, opacities, field)
            for zone, level in zip(cells, levels, strict=True)
        },
    )
    return findings, f"no stage: {obstacle}" if obstacle else None


def _spread(levels: Array) -> float:
    return round(float(np.mean(levels >= FIRST_VISIBLE_LEVEL)), 2)


def _score(levels: Sequence[float], large_count: int, opinion: TriageOpinion) -> float:
    """Rises with the three worst zones, with large opacities, and with what triage sees.

    Three zones at 1/0 alone give 0.5. Triage sees scars that the detector's texture does not.
    """
    worst_three = sum(sorted(levels)[-3:]) / 3
    burden = worst_three + _LEVELS_PER_LARGE_OPACITY * min(large_count, 2) - FIRST_POSITIVE_LEVEL
    triage_odds = opinion.abnormal / max(1 - opinion.abnormal, _LEAST_DOUBT)
    odds = float(np.exp(_SCORE_STEEPNESS * burden)) + _TRIAGE_WEIGHT * triage_odds
    return round(odds / (1 + odds), 4)


def _zone_findings(
    zone: Zone, grade: ZoneGrade, level: float, opacities: Sequence[Opacity], field: LungField
) -> ZoneFindings:
    in_zone = [opacity for opacity in opacities if opacity.zone == zone]
    covered_mm2 = [0.0] * (_LARGE_SIZE_CLASS + 1)
    for opacity in in_zone:
        size_class = opacity.shape.size_class if opacity.shape else _LARGE_SIZE_CLASS
        covered_mm2[size_class] += opacity.width_mm * opacity.height_mm
    zone_mm2 = field.area_mm2(zone)
    shares = tuple(round(min(area / zone_mm2, 1), 4) for area in covered_mm2)
    small_count = sum(opacity.shape is not None for opacity in in_zone)
    return ZoneFindings(grade.profusion, grade.spread, small_count, shares, round(level, 2))


def _obstacle(
    chest: Chest, reading: Reading, staging: gbz70.Staging, opinion: TriageOpinion
) -> str | None:
    """Why this film supports no stage, if it does not."""
    if chest.shape_fault:
        return chest.shape_fault
    if chest.is_child:
        has_age = chest.film.age_years is not None
        return "the patient is a child" if has_age else "no age, and lungs of a child's size"
    in_both_lungs = len({opacity.zone.side for opacity in reading.large_opacities}) == 2
    if reading.large_opacities and not (in_both_lungs or ilo.profusion(reading).category >= 1):
        return "a large opacity in one lung, with no small opacities around it"
    # A weak film can show disease, but cannot clear a worker of it.
    return _weakness(chest, reading, opinion) if staging == gbz70.NO_STAGE else None


def _weakness(chest: Chest, reading: Reading, opinion: TriageOpinion) -> str | None:
    """Why this film cannot exclude disease, if it cannot."""
    causes = [_poor_view(chest, reading), *chest.doubts]
    if opinion.lungs_are_plainly_abnormal:
        causes.append("the lungs are plainly abnormal, which could be dust disease or hide it")
    return "; ".join(filter(None, causes)) or None


def _poor_view(chest: Chest, reading: Reading) -> str | None:
    if len(reading.zones) < len(Zone):
        return "part of the lungs could not be found"
    if chest.is_cut_off:
        return "the film's edge cuts off part of the lungs"
    if (chest.film.view or "").startswith("AP"):
        return "an AP view cannot exclude small opacities"
    if chest.pixel_mm > COARSEST_MM:
        return f"pixels of {chest.pixel_mm:.2f} mm are too coarse to exclude small opacities"
    return None
