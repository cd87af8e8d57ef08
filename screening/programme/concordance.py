"""How far the readers agree with each other, and with the models, on the studies read last."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import combinations

from sqlalchemy import Connection

from screening.programme.quality import RECENT_DAYS, Quality, kappa_of, quality_of
from screening.rules.priority import Priority, Rank
from screening.rules.readings import SignedReading, by_reader
from screening.standards.agreement import agree
from screening.standards.classification import Classification
from screening.store import activity, outcomes, readings

LAST_READINGS = 3000
MOST_READ_TWICE = 500
AMONG_READINGS = 10_000
_Pair = tuple[Classification, Classification]


@dataclass(frozen=True)
class ReaderPair:
    """Two readers, the studies that both read, and on how many they agreed by 42 CFR 37.53."""

    readers: tuple[str, str]
    studies: int
    agreed: int
    profusion_kappa: float | None


@dataclass(frozen=True)
class WithModels:
    """Signed studies against the models.

    `outcomes` counts them by priority and outcome, and `categories` by the readers' category of
    profusion and the models'.
    """

    outcomes: Counter[tuple[Priority, str | None]]
    categories: Counter[tuple[int, int]]
    quality: Sequence[Quality]


def between_readers(connection: Connection) -> list[ReaderPair]:
    """Each pair of readers, the one with most studies first.

    A reader's first reading counts, since an amendment may have been made to agree.
    """
    asbestos = activity.read_by_several(connection, AMONG_READINGS, MOST_READ_TWICE)
    names: dict[str, str] = {}
    pairs = defaultdict[tuple[str, str], list[_Pair]](list)
    for study_id, signed in readings.of_studies(connection, list(asbestos)).items():
        firsts = {key: own[0] for key, own in by_reader(signed).items()}
        names |= {key: reading.reader for key, reading in firsts.items()}
        for keys, pair in _of_the_same_films(firsts, asbestos=asbestos[study_id]):
            pairs[keys].append(pair)
    found = [
        ReaderPair(
            readers=(names[first], names[second]),
            studies=len(both),
            agreed=sum(agree(*pair) for pair in both),
            profusion_kappa=kappa_of((one.profusion, other.profusion) for one, other in both),
        )
        for (first, second), both in pairs.items()
    ]
    return sorted(found, key=lambda pair: (-pair.studies, pair.readers))


def _of_the_same_films(
    firsts: dict[str, SignedReading], *, asbestos: bool
) -> Iterator[tuple[tuple[str, str], _Pair]]:
    grades = {
        key: reading.opinion.classification.completed(asbestos_exposed=asbestos)
        for key, reading in firsts.items()
    }
    for one, other in combinations(firsts, 2):
        if firsts[one].last_image_id == firsts[other].last_image_id:
            yield (one, other), (grades[one], grades[other])


def with_models(connection: Connection, on: date) -> WithModels:
    """The signed studies of the last readings, against what the models now say of them."""
    read = outcomes.screened_studies(connection, LAST_READINGS)
    signed = [study for study in read if study.signed_outcome]
    categories = Counter[tuple[int, int]]()
    for study in signed:
        profusion = study.standing.overall_profusion() if study.standing else None
        if profusion:
            categories[profusion.category, study.suggested_profusion.category] += 1
    return WithModels(
        outcomes=Counter((Rank(study.rank).priority, study.signed_outcome) for study in signed),
        categories=categories,
        quality=list(quality_of(signed, on, RECENT_DAYS)),
    )
