"""How the models compare with the readers, and whether a device's share of flags has drifted."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from sqlalchemy import Connection

from screening.evaluation.metrics import weighted_kappa
from screening.rules.priority import FINDINGS, Rank
from screening.rules.verdict import Outcome
from screening.standards.reading import Profusion
from screening.store import outcomes
from screening.store.outcomes import ScreenedStudy

_FEWEST_FOR_DRIFT = 30
_DRIFT_SIGMAS = 3
ALL_DEVICES = "all devices"
RECENT_DAYS = 30


@dataclass(frozen=True)
class Quality:
    """One model version on one device. A film is flagged if the models report any finding."""

    models: str
    device: str
    films: int
    flagged_before_percent: float | None
    flagged_lately_percent: float | None
    drift: str
    signed: int
    referred: int
    referred_not_flagged: int
    referred_but_routine: int
    clear_but_flagged: int
    profusion_kappa: float | None


def quality(connection: Connection, on: date, recent_days: int) -> Iterator[Quality]:
    """A row for each model version and device. A study counts once, by its leading film."""
    return quality_of(outcomes.screened_studies(connection), on, recent_days)


def quality_of(screened: Iterable[ScreenedStudy], on: date, recent_days: int) -> Iterator[Quality]:
    """The rows of `quality` for these studies alone."""
    groups = defaultdict(list)
    for study in screened:
        groups[study.models, ""].append(study)
        groups[study.models, study.device or "unnamed"].append(study)
    last_earlier_day = on - timedelta(days=recent_days)
    for (models, device), studies in sorted(groups.items()):
        before = [s.rank in FINDINGS for s in studies if s.taken_on <= last_earlier_day]
        lately = [s.rank in FINDINGS for s in studies if s.taken_on > last_earlier_day]
        referred = [study for study in studies if study.signed_outcome == Outcome.REFERRAL]
        clear = [study for study in studies if study.signed_outcome == Outcome.CLEAR]
        yield Quality(
            models=models,
            device=device or ALL_DEVICES,
            films=len(studies),
            flagged_before_percent=_percent(before),
            flagged_lately_percent=_percent(lately),
            drift=drift(before, lately),
            signed=len(referred) + len(clear),
            referred=len(referred),
            referred_not_flagged=sum(study.rank not in FINDINGS for study in referred),
            referred_but_routine=sum(study.rank == Rank.NOTHING for study in referred),
            clear_but_flagged=sum(study.rank in FINDINGS for study in clear),
            profusion_kappa=_kappa(referred + clear),
        )


def drift(before: Sequence[bool], lately: Sequence[bool]) -> str:
    """Whether the share of flagged films went `up` or `down`, by a test of two proportions.

    The test is strict enough that many devices can be checked every week without false alarms.
    """
    if min(len(before), len(lately)) < _FEWEST_FOR_DRIFT:
        return "too few films"
    pooled = (sum(before) + sum(lately)) / (len(before) + len(lately))
    standard_error = math.sqrt(pooled * (1 - pooled) * (1 / len(before) + 1 / len(lately)))
    change = sum(lately) / len(lately) - sum(before) / len(before)
    if abs(change) <= _DRIFT_SIGMAS * standard_error:
        return "none"
    return "up" if change > 0 else "down"


def _percent(flags: Sequence[bool]) -> float | None:
    return round(100 * sum(flags) / len(flags), 1) if flags else None


def _kappa(studies: Sequence[ScreenedStudy]) -> float | None:
    return kappa_of(
        (study.standing.overall_profusion(), study.suggested_profusion)
        for study in studies
        if study.standing
    )


def kappa_of(pairs: Iterable[tuple[Profusion | None, Profusion | None]]) -> float | None:
    """Quadratic kappa over the pairs that have both profusions, or None if neither side varies."""
    ranks = [(one.rank, other.rank) for one, other in pairs if one and other]
    kappa = weighted_kappa([one for one, _ in ranks], [other for _, other in ranks])
    return None if math.isnan(kappa) else round(kappa, 2)
