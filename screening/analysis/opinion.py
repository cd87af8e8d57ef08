"""What triage sees in the lungs, for staging to weigh beside the detector's grades."""

from dataclasses import dataclass

from screening.analysis.findings import Triage
from screening.analysis.lungs import Chest
from screening.analysis.places import HeatMap
from screening.analysis.triage_input import lung_mask

_PLAINLY_ABNORMAL = 0.7
"""A flagged film is plainly abnormal from this probability of any finding."""
_WARM = 0.3
"""A place counts as abnormal if it has this share of the heat of the most abnormal one."""


@dataclass(frozen=True)
class TriageOpinion:
    """Triage's view of one film's lungs. `abnormal` is the probability of any finding in them."""

    lungs_are_plainly_abnormal: bool = False
    abnormal: float = 0.0


def triage_opinion(chest: Chest, triage: Triage, heat_map: HeatMap) -> TriageOpinion:
    """The opinion that triage amounts to. It is empty if all that triage sees is elsewhere."""
    if not _is_in_the_lungs(chest, heat_map):
        return TriageOpinion()
    is_plain = triage.urgent or (triage.flagged and triage.abnormal >= _PLAINLY_ABNORMAL)
    return TriageOpinion(is_plain, triage.abnormal)


def _is_in_the_lungs(chest: Chest, heat_map: HeatMap) -> bool:
    """Whether any abnormal place lies in a lung. A large heart alone says nothing of dust."""
    lungs = lung_mask(chest, heat_map.frame, len(heat_map.values))
    return bool((heat_map.values * lungs).max() >= _WARM * heat_map.values.max())
