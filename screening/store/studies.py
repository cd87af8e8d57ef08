"""Derives a study's one line on the worklist from its images."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, select, update

from screening.analysis.findings import Status
from screening.analysis.priority import Rank
from screening.store.tables import images, results, studies


@dataclass(frozen=True)
class ImageState:
    """An image and its current result."""

    id: int
    is_radiograph: bool
    status: str
    rank: int
    why: str


@dataclass(frozen=True)
class Summary:
    """The derived columns of `studies`."""

    rank: int | None
    status: str
    reason: str
    leading_image_id: int


def summarise(states: Sequence[ImageState]) -> Summary:
    """The gravest image leads, and the others' concerns follow its own, so a later image never hides a finding.

    Beside a screened film, one that was not assessed (a lateral, a spoilt first try) is noted but does not count.
    A failed or waiting image always counts, since no one knows what it shows.
    """
    films = [state for state in states if state.is_radiograph]
    screened = any(film.status == Status.SCREENED for film in films)
    counted = [film for film in films if not (screened and film.status == Status.NOT_ASSESSED)] or states
    leader, *others = sorted(counted, key=lambda state: (state.rank, -state.id))
    reasons = [
        leader.why,
        *(f"another image: {s.why}" for s in others if s.rank < Rank.NOTHING and s.why != leader.why),
    ]
    if films and len(films) > len(counted):
        reasons.append(f"{len(films) - len(counted)} of {len(films)} images not assessed")
    return Summary(leader.rank if films else None, leader.status, "; ".join(dict.fromkeys(reasons)), leader.id)


_STATES = select(images.c.id, images.c.is_radiograph, images.c.status, results.c.rank, results.c.why).outerjoin(
    results, results.c.id == images.c.result_id
)


def refresh(connection: Connection, study_id: int) -> None:
    """Call in the transaction that adds an image or a result."""
    states = [
        ImageState(row.id, row.is_radiograph, row.status, row.rank or int(Rank.WAITING), row.why or "not screened yet")
        for row in connection.execute(_STATES.where(images.c.study_id == study_id))
    ]
    connection.execute(update(studies).where(studies.c.id == study_id), vars(summarise(states)))
