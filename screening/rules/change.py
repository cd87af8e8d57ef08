"""Whether one model version finds a film worse than the same person's prior one."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from screening.analysis.findings import Pneumoconiosis
from screening.standards.classification import Classification
from screening.standards.progression import progression
from screening.standards.reading import Zone

LEAST_RISE = 0.75
"""In subcategories. Two films of a healthy person seldom differ by this much in both lungs."""


@dataclass(frozen=True)
class Grading:
    """What the models suggest for a film, and each zone's level before it was rounded."""

    classification: Classification
    levels: Mapping[Zone, float] = field(default_factory=dict)

    @classmethod
    def of(cls, dust: Pneumoconiosis) -> "Grading":
        """The grading in a film's findings."""
        classification = Classification(
            profusion=dust.profusion, large_opacity=dust.large_opacity, stage=dust.stage
        )
        levels = {
            zone: found.level for zone, found in dust.zones.items() if found.level is not None
        }
        return cls(classification, levels)


def worsening(before: Grading, after: Grading, least_rise: float = LEAST_RISE) -> str | None:
    """What got worse, in words: by the standards, or else by the zones' unrounded levels."""
    by_the_standards = progression(before.classification, after.classification)
    zones = _risen_in_both_lungs(before, after, least_rise)
    if by_the_standards or not zones:
        return by_the_standards
    return f"possibly more small opacities in {', '.join(zones)}"


def risen_zones(before: Grading, after: Grading) -> list[Zone]:
    """The zones whose rise in small opacities counts towards a progression."""
    was = before.classification.profusion
    now = after.classification.profusion
    if progression(Classification(profusion=was), Classification(profusion=now)):
        return _risen(before, after, LEAST_RISE)
    return _risen_in_both_lungs(before, after, LEAST_RISE)


def _risen_in_both_lungs(before: Grading, after: Grading, least_rise: float) -> list[Zone]:
    """Dust falls in both lungs, while a turn of the chest or a scar shows in one."""
    zones = _risen(before, after, least_rise)
    return zones if len({zone.side for zone in zones}) == 2 else []


def _risen(before: Grading, after: Grading, least_rise: float) -> list[Zone]:
    graded = [zone for zone in Zone if zone in before.levels and zone in after.levels]
    return [zone for zone in graded if after.levels[zone] - before.levels[zone] >= least_rise]
