"""The worklist's queries. Their priorities and order are tables made from `rules.overdue`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal

from sqlalchemy import ColumnElement, Connection, and_, case, exists, func, literal, select

from screening.analysis.findings import Findings, Status
from screening.rules import overdue
from screening.rules.priority import FINDINGS, Priority, Rank
from screening.rules.readings import reader_key
from screening.rules.verdict import ReadingState
from screening.store import history
from screening.store.queries import count
from screening.store.readings import IS_WITHDRAWN, readers
from screening.store.studies import HAS_FILM, SHOWN_ID, SHOWN_NAME
from screening.store.tables import UtcTime, images, readings, results, studies, workers

State = Literal["open", "unread", "read_once", "disputed", "signed", "recheck", "prior", "all"]
_NEEDS_RECHECK = studies.c.recheck.is_not(None)
# An unread prior with no finding, failure or doubt serves as history alone.
_IS_HISTORY = and_(
    history.IS_PRIOR_ONLY,
    studies.c.reading_state == ReadingState.UNREAD,
    studies.c.reading_id.is_(None),
    studies.c.outcome.is_(None),
    studies.c.conflict.is_(None),
    studies.c.rank.not_in([int(rank) for rank in sorted(FINDINGS)]),
    studies.c.status != Status.FAILED,
)
_IS_OPEN = ~studies.c.signed & ~_IS_HISTORY
_CASES = [(rank, is_overdue) for rank in Rank for is_overdue in (False, True)]
_READING_ORDER = sorted({overdue.reading_order(rank, overdue=late) for rank, late in _CASES})


@dataclass(frozen=True)
class Filter:
    """Which studies to list. `since` and `until` go by when a study's first image was received.

    `blind_for` names a reader, who gets the studies that others have read, with no one's findings.
    `unread_by` leaves out the studies whose newest film a reader has read, and `read_by` keeps
    those that a reader has signed. Both hold all the names of that one reader.
    """

    priorities: Sequence[Priority] = ()
    since: datetime | None = None
    until: datetime | None = None
    other_objects: bool = False
    employer: str | None = None
    state: State | None = None
    blind_for: str | None = None
    unread_by: Sequence[str] = ()
    read_by: Sequence[str] = ()
    only_open: bool = False


@dataclass(frozen=True)
class Clock:
    """The moment at which a list is made, and the days that each priority may wait."""

    now: datetime
    overdue_days: Mapping[str, int]

    def is_overdue(self) -> ColumnElement[bool]:
        """A condition on `studies`: it is on the worklist, and has waited too long."""
        deadlines = {
            int(rank): literal(overdue.overdue_before(rank, self.now, self.overdue_days), UtcTime)
            for rank in Rank
        }
        return _IS_OPEN & (studies.c.received_at < case(deadlines, value=studies.c.rank))


@dataclass(slots=True)
class Line:
    """A study with its leading image, its worker, and the person's last conclusion."""

    id: int
    patient_id: str
    shown_id: str
    shown_name: str
    accession_number: str
    study_instance_uid: str
    study_date: date | None
    taken_on: date
    received_at: datetime
    rank: int | None
    status: str
    reason: str
    reading_state: str
    signed: bool
    reading_id: int | None
    outcome: str | None
    conflict: str | None
    last_image_id: int | None
    worker_id: int | None
    is_overdue: bool | None
    sop_instance_uid: str
    origin: str
    digest: str
    models: str | None
    roster_id: str | None
    roster_name: str | None
    employer: str | None
    last_conclusion: str | None
    last_read_film_on: date | None
    last_reader: str | None
    findings: Findings | None


def choose(
    connection: Connection, wanted: Filter, employers: Sequence[str], clock: Clock, most: int | None
) -> tuple[Sequence[int], int]:
    """The ids of the first studies in reading order, and how many there are in all.

    `employers` are the roster's spellings of the filter's employer.
    """
    conditions = list(conditions_of(connection, wanted, employers, clock))
    places = {
        (rank, late): _READING_ORDER.index(overdue.reading_order(rank, overdue=late))
        for rank, late in _CASES
    }
    gravity = [_looked_up(places, clock)] if wanted.blind_for is None else []
    order = (*gravity, studies.c.received_at, studies.c.id)
    query = select(studies.c.id).where(*conditions).order_by(*order).limit(most)
    return connection.scalars(query).all(), count(connection, *conditions)


def lines(connection: Connection, study_ids: Sequence[int], clock: Clock) -> list[Line]:
    """These studies' lines, in the order of the ids."""
    read = studies.alias("read")
    read_id = case((studies.c.conclusion.is_not(None), studies.c.id), else_=history.LAST_READ_ID)
    query = (
        select(*studies.c["id", "patient_id"], SHOWN_ID, SHOWN_NAME, studies.c.accession_number)
        .add_columns(*studies.c["study_instance_uid", "study_date", "taken_on", "received_at"])
        .add_columns(*studies.c["rank", "status", "reason", "reading_state", "signed"])
        .add_columns(*studies.c["reading_id", "outcome", "conflict", "last_image_id", "worker_id"])
        .add_columns(clock.is_overdue(), *images.c["sop_instance_uid", "origin", "digest"])
        .add_columns(results.c.models, *workers.c["patient_id", "name", "employer"])
        .add_columns(read.c.conclusion, read.c.taken_on, readings.c.reader, results.c.findings)
        .select_from(studies.join(images, images.c.id == studies.c.leading_image_id))
        .outerjoin(results, results.c.id == images.c.result_id)
        .outerjoin(workers, workers.c.id == studies.c.worker_id)
        .outerjoin(read, read.c.id == read_id)
        .outerjoin(readings, readings.c.id == read.c.reading_id)
        .where(studies.c.id.in_(study_ids))
    )
    found = {}
    for *values, record in connection.execute(query):
        values.append(Findings.from_record(record) if record else None)
        line = Line(*values)
        found[line.id] = line
    return [found[study_id] for study_id in study_ids]


def count_by_priority(connection: Connection, clock: Clock) -> dict[Priority, int]:
    """How many studies are on the worklist at each priority."""
    query = (
        select(studies.c.rank, func.count(), func.count().filter(clock.is_overdue()))
        .where(_IS_OPEN, HAS_FILM)
        .group_by(studies.c.rank)
    )
    counts = dict.fromkeys(Priority, 0)
    for rank, total, late in connection.execute(query):
        counts[overdue.priority(Rank(rank), overdue=True)] += late
        counts[overdue.priority(Rank(rank), overdue=False)] += total - late
    return counts


def overdue_among(connection: Connection, study_ids: Sequence[int], clock: Clock) -> set[int]:
    """Those of these studies that are overdue."""
    query = select(studies.c.id).where(studies.c.id.in_(study_ids), clock.is_overdue())
    return set(connection.scalars(query))


def count_rechecks(connection: Connection) -> int:
    """How many studies were read as clear, and have been flagged since."""
    return count(connection, _NEEDS_RECHECK)


def _looked_up(table: Mapping[tuple[Rank, bool], int], clock: Clock) -> ColumnElement[int]:
    """An expression on `studies`: the table's value for its rank, and for whether it is overdue."""
    if_overdue = case({int(rank): table[rank, True] for rank in Rank}, value=studies.c.rank)
    otherwise = case({int(rank): table[rank, False] for rank in Rank}, value=studies.c.rank)
    return case((clock.is_overdue(), if_overdue), else_=otherwise)


def conditions_of(
    connection: Connection, wanted: Filter, employers: Sequence[str], clock: Clock
) -> Iterator[ColumnElement[bool]]:
    """The filter as conditions on `studies`."""
    yield ~HAS_FILM if wanted.other_objects else HAS_FILM
    yield from _in_state(wanted)
    if wanted.blind_for is not None:
        yield ~_is_read_by(connection, [wanted.blind_for])
    if wanted.unread_by:
        is_new_to_reader = ~_is_read_by(connection, wanted.unread_by)
        # Most open studies are unread. Saying so spares a join with all of the reader's readings.
        is_unread = studies.c.reading_state == ReadingState.UNREAD
        yield is_unread | is_new_to_reader if wanted.only_open else is_new_to_reader
    if wanted.read_by:
        own = select(readings.c.study_id).where(*_in_force_by(connection, wanted.read_by))
        yield studies.c.id.in_(own)
    if wanted.only_open:
        yield _IS_OPEN
    if wanted.priorities:
        is_wanted = {
            (rank, late): int(overdue.priority(rank, overdue=late) in wanted.priorities)
            for rank, late in _CASES
        }
        yield _looked_up(is_wanted, clock) == 1
    if wanted.since:
        yield studies.c.received_at >= wanted.since
    if wanted.until:
        yield studies.c.received_at < wanted.until
    if wanted.employer is not None:
        yield studies.c.worker_id.in_(select(workers.c.id).where(workers.c.employer.in_(employers)))


def _in_state(wanted: Filter) -> Iterator[ColumnElement[bool]]:
    match wanted.state:
        case None if wanted.blind_for is not None:
            yield studies.c.reading_state.in_([ReadingState.READ_ONCE, ReadingState.DISPUTED])
        case None | "open":
            yield _IS_OPEN
        case "signed":
            yield studies.c.signed
        case "recheck":
            yield _NEEDS_RECHECK
        case "prior":
            yield _IS_HISTORY
        case "unread":
            yield (studies.c.reading_state == ReadingState.UNREAD) & ~_IS_HISTORY
        case "read_once" | "disputed":
            yield studies.c.reading_state == wanted.state


def _is_read_by(connection: Connection, names: Sequence[str]) -> ColumnElement[bool]:
    """A condition on `studies`: the reader with these names has read its newest film."""
    return exists().where(
        readings.c.study_id == studies.c.id,
        readings.c.last_image_id >= studies.c.last_image_id,
        *_in_force_by(connection, names),
    )


def _in_force_by(connection: Connection, names: Sequence[str]) -> list[ColumnElement[bool]]:
    """Conditions on `readings`: it is this reader's, under any spelling, and is not withdrawn."""
    keys = set(map(reader_key, names))
    spellings = [name for name in readers(connection) if reader_key(name) in keys]
    return [readings.c.reader.in_(spellings), ~IS_WITHDRAWN]
