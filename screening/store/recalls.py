"""Narrows the whole programme down to the people who may have a recall, in the list's order.

The rules decide who has one. These queries only spare them the people who surely have none, so
each errs towards listing a person.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    Text,
    case,
    cast,
    exists,
    false,
    func,
    literal,
    or_,
    select,
    tuple_,
)

from screening.analysis.findings import Status
from screening.rules.followup import ENDINGS, WORKER_KNOWS, Event
from screening.rules.identity import PERSON_SEPARATOR
from screening.rules.verdict import Outcome
from screening.store.studies import HAS_FILM
from screening.store.tables import exposures, followups, studies, workers

_other = studies.alias("other")
_event = followups.alias("event")
_later_event = followups.alias("later_event")
_UNSCREENED = (Status.NOT_ASSESSED, Status.FAILED)


def _written_out(value: str) -> ColumnElement[str]:
    """A value that stands in the statement itself, so that a partial index can be chosen by it."""
    return literal(str(value), literal_execute=True)


IS_REFERRAL = studies.c.outcome == _written_out(Outcome.REFERRAL)


@dataclass(frozen=True)
class Candidate:
    """A worker, or else a person who is not on the roster, or else a study that is no one's."""

    worker_id: int | None
    person: str | None = None
    study_id: int | None = None


@dataclass(frozen=True)
class Stretch:
    """A part of a list: the number of its first entry from 0, its size, and whose workers count.

    With no `employers`, everyone counts.
    """

    start: int
    size: int
    employers: Sequence[str] = ()


@dataclass(frozen=True)
class LastFilmBetween:
    """The first and the last day on which a worker's last film may have been taken."""

    first: date
    last: date


def referred(connection: Connection, stretch: Stretch) -> list[Candidate]:
    """Those with a referral that neither a later film nor an event has surely ended.

    Whoever has not been told of theirs comes first.
    """
    is_cleared_by_film = _has_other_film(
        _other.c.taken_on > studies.c.taken_on, _other.c.signed, _other.c.outcome == Outcome.CLEAR
    )
    # A CASE fixes the order of the two tests. The first is the cheaper one.
    may_be_open = case((_is_ended(), false()), else_=~is_cleared_by_film)
    is_told = exists().where(*_answers_the_study(), _event.c.event.in_(WORKER_KNOWS))
    knows_all = func.min(case((is_told, 1), else_=0))
    return _people_with(connection, stretch, IS_REFERRAL, may_be_open, first_by=[knows_all])


def to_retake(connection: Connection, stretch: Stretch) -> list[Candidate]:
    """Those who have no usable film on their last day."""
    unreadable = select(studies.c.id).where(studies.c.outcome == _written_out(Outcome.RETAKE))
    unscreened = select(studies.c.id).where(
        studies.c.status.in_([_written_out(each) for each in _UNSCREENED])
    )
    other_is_usable = case(
        (_other.c.outcome.is_(None), _other.c.status.not_in(_UNSCREENED)),
        else_=_other.c.outcome != Outcome.RETAKE,
    )
    is_retaken = _has_other_film(
        _other.c.taken_on >= studies.c.taken_on,
        (_other.c.taken_on > studies.c.taken_on) | other_is_usable,
    )
    is_unusable = studies.c.id.in_(unreadable.union_all(unscreened))
    return _people_with(connection, stretch, is_unusable, ~is_retaken)


def never_examined(connection: Connection, stretch: Stretch) -> list[Candidate]:
    """The workers with no film who have not left."""
    has_film = exists().where(studies.c.worker_id == workers.c.id, HAS_FILM)
    query = select(workers.c.id).where(~has_film, ~_has_left(literal(date.min)))
    return _workers(connection, stretch, query.order_by(workers.c.employer, workers.c.patient_id))


def with_last_film(
    connection: Connection,
    stretch: Stretch,
    months_by_dust: Mapping[str | None, int],
    windows: Mapping[int, LastFilmBetween],
    months_if_watched: int,
) -> list[Candidate]:
    """The workers who have not left, and whose last film is in the window for their interval.

    `months_by_dust` has the interval for each of the roster's dusts, and under None for a worker
    with none. One who was ever referred may have `months_if_watched` instead.
    """
    named = {dust: months for dust, months in months_by_dust.items() if dust is not None}
    of_period = case(named, value=exposures.c.dust) if named else literal(months_by_dust[None])
    shortest = select(func.min(of_period)).where(exposures.c.worker_id == workers.c.id)
    months = func.coalesce(shortest.scalar_subquery(), months_by_dust[None])
    last_films = (
        select(studies.c.worker_id, func.max(studies.c.taken_on).label("day"))
        .where(HAS_FILM, studies.c.worker_id.is_not(None))
        .group_by(studies.c.worker_id)
        .subquery()
    )
    day = last_films.c.day
    is_within = {each: day.between(window.first, window.last) for each, window in windows.items()}
    was_referred = workers.c.id.in_(select(studies.c.worker_id).where(IS_REFERRAL))
    is_due = case(is_within, value=months) | (is_within[months_if_watched] & was_referred)
    query = (
        select(workers.c.id)
        .join(last_films, last_films.c.worker_id == workers.c.id)
        .where(or_(*is_within.values()), is_due, ~_has_left(day))
        .order_by(day, workers.c.employer, workers.c.patient_id)
    )
    return _workers(connection, stretch, query)


def _workers(connection: Connection, stretch: Stretch, query: Select[Any]) -> list[Candidate]:
    if stretch.employers:
        query = query.where(workers.c.employer.in_(stretch.employers))
    query = query.order_by(workers.c.id).offset(stretch.start).limit(stretch.size)
    return [Candidate(worker_id) for worker_id in connection.scalars(query)]


def _people_with(
    connection: Connection,
    stretch: Stretch,
    *conditions: ColumnElement[bool],
    first_by: Sequence[ColumnElement[Any]] = (),
) -> list[Candidate]:
    """The people who have such a study, in the order of `first_by` and then of their last one."""
    if stretch.employers:
        staff = select(workers.c.id).where(workers.c.employer.in_(stretch.employers))
        # Given a bare column, PostgreSQL would go through the partial index once for each worker.
        conditions = (func.coalesce(studies.c.worker_id, 0).in_(staff), *conditions)
    lone_study = case((studies.c.person.is_(None), studies.c.id))
    whose = (studies.c.worker_id, studies.c.person, lone_study)
    query = (
        select(*whose)
        .where(HAS_FILM, *conditions)
        .group_by(*whose)
        .order_by(*first_by, func.max(studies.c.taken_on), func.max(studies.c.id))
        .offset(stretch.start)
        .limit(stretch.size)
    )
    return [Candidate(*row) for row in connection.execute(query)]


def _has_other_film(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    """A condition on `studies`: the same person has a study like this."""
    return exists().where(
        _other.c.person == studies.c.person,
        # Given bare columns, SQLite would search all the studies of no worker, for each of them.
        func.coalesce(_other.c.worker_id, 0) == func.coalesce(studies.c.worker_id, 0),
        _other.c.rank.is_not(None),
        *conditions,
    )


def _is_ended() -> ColumnElement[bool]:
    """A condition on `studies`: an ending answers just its findings, and nothing reopens it."""
    return exists().where(
        _event.c.event.in_(ENDINGS), *_answers_the_study(), ~_is_followed_by(Event.REFERRED)
    )


def _answers_the_study() -> list[ColumnElement[bool]]:
    """Conditions on an event: it is the study's person's, and holds just the study's findings."""
    as_in_json = '"' + cast(studies.c.id, Text) + '": ' + studies.c.referred_for
    return [
        _event.c.patient_id == studies.c.patient_id,
        _event.c.issuer + PERSON_SEPARATOR + _event.c.patient_id == studies.c.person,
        cast(_event.c.findings, Text).contains(as_in_json),
        studies.c.stale.is_(None),
    ]


def _has_left(last_film: ColumnElement[date]) -> ColumnElement[bool]:
    """A condition on `workers`: they have left since their last film, and have not rejoined."""
    return exists().where(
        _event.c.worker_id == workers.c.id,
        _event.c.event == Event.LEFT,
        _event.c.happened_on >= last_film,
        ~_is_followed_by(Event.REJOINED),
    )


def _is_followed_by(event: Event) -> ColumnElement[bool]:
    """A condition on an event: such a one comes after it, under the same patient ID."""
    return exists().where(
        _later_event.c.patient_id == _event.c.patient_id,
        _later_event.c.event == event,
        tuple_(*_later_event.c["happened_on", "id"]) > tuple_(*_event.c["happened_on", "id"]),
    )
