"""What the programme has done lately. Each query is bounded by a period or by a number of rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import pairwise

from sqlalchemy import Connection, exists, func, select

from screening.rules.priority import Rank
from screening.store.queries import count
from screening.store.recalls import IS_REFERRAL
from screening.store.tables import readings, studies

_other = readings.alias("other")


@dataclass(frozen=True)
class Arrivals:
    """The studies that arrived in a span of time, by whether they are signed now."""

    signed: int
    waiting: int


@dataclass(frozen=True, slots=True)
class FirstReading:
    """When a study arrived, when it was first read, and its rank at that time."""

    received_at: datetime
    read_at: datetime
    rank: int


def arrivals(connection: Connection, bounds: Sequence[datetime]) -> list[Arrivals]:
    """The studies that arrived between each two instants. Those that were fetched do not count."""
    # Naming every rank lets each count be read from a few ranges of the worklist's index.
    has_film = studies.c.rank.in_([int(rank) for rank in Rank])
    found = []
    for start, end in pairwise(bounds):
        arrived = (studies.c.received_at >= start, studies.c.received_at < end)
        counted = (has_film, *arrived, studies.c.fetched.is_(None))
        signed = count(connection, studies.c.signed, *counted)
        waiting = count(connection, ~studies.c.signed, *counted)
        found.append(Arrivals(signed, waiting))
    return found


def first_readings(connection: Connection, since: datetime, most: int) -> list[FirstReading]:
    """The newest readings that were a study's first. Studies that were fetched do not count."""
    is_later = exists().where(_other.c.study_id == readings.c.study_id, _other.c.id < readings.c.id)
    query = (
        select(studies.c.received_at, readings.c.at, readings.c.rank_when_read)
        .select_from(readings.join(studies))
        .where(readings.c.at >= since, ~is_later, studies.c.fetched.is_(None))
        .order_by(readings.c.at.desc())
        .limit(most)
    )
    return [FirstReading(*row) for row in connection.execute(query)]


def referred_studies(connection: Connection, since: date) -> dict[int, date]:
    """The day of each referred study that was taken from a day on, by its id."""
    query = select(studies.c.id, studies.c.taken_on).where(IS_REFERRAL, studies.c.taken_on >= since)
    return dict(connection.execute(query).all())


def read_by_several(connection: Connection, among_last: int, most: int) -> dict[int, bool]:
    """The studies of the last readings that another reader has read too, the newest first.

    Each id comes with whether the study's verdict counts asbestos.
    """
    last = select(*readings.c["id", "study_id", "reader"]).order_by(readings.c.id.desc())
    recent = last.limit(among_last).subquery()
    # For EXISTS, PostgreSQL would hash every reading. A count makes it use the index.
    by_others = select(func.count()).where(
        _other.c.study_id == recent.c.study_id, _other.c.reader != recent.c.reader
    )
    chosen = (
        select(recent.c.study_id)
        .where(by_others.scalar_subquery() > 0)
        .group_by(recent.c.study_id)
        .order_by(func.max(recent.c.id).desc())
        .limit(most)
    )
    query = select(studies.c.id, studies.c.counts_asbestos).where(studies.c.id.in_(chosen))
    return dict(connection.execute(query).all())
