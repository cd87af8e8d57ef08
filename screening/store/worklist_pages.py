"""A page of the worklist at a time, and its head, without sorting the whole list.

Within one rank, the index holds the open studies by age. So the reading order is a few runs of
that index, one after another.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from sqlalchemy import ColumnElement, Connection, and_, func, or_, select, union

from screening.rules import overdue
from screening.rules.priority import Priority, Rank
from screening.store.queries import count
from screening.store.tables import studies, workers
from screening.store.worklist import Clock

Conditions = Sequence[ColumnElement[bool]]
MOST_MATCHES = 500


class Order(Enum):
    """The order of a list. `GRAVEST` is the reading order, and is for open studies alone."""

    GRAVEST = auto()
    OLDEST = auto()
    NEWEST = auto()


@dataclass(frozen=True)
class Page:
    """The ids on one page, and the length of the list. In reading order, each priority's too."""

    ids: Sequence[int]
    total: int
    by_priority: dict[Priority, int]


@dataclass(frozen=True)
class _Run:
    """The open studies of one rank that are overdue, or that are not."""

    rank: Rank
    is_overdue: bool

    @property
    def priority(self) -> Priority:
        return overdue.priority(self.rank, overdue=self.is_overdue)

    @property
    def place(self) -> tuple[object, ...]:
        return overdue.reading_order(self.rank, overdue=self.is_overdue), not self.is_overdue

    def condition(self, clock: Clock) -> ColumnElement[bool]:
        deadline = overdue.overdue_before(self.rank, clock.now, clock.overdue_days)
        received = studies.c.received_at
        of_age = received < deadline if self.is_overdue else received >= deadline
        return (studies.c.rank == int(self.rank)) & of_age


_RUNS = sorted(
    (_Run(rank, is_overdue) for rank in Rank for is_overdue in (True, False)),
    key=lambda run: run.place,
)


def by_age(
    connection: Connection, conditions: Conditions, order: Order, first: int, size: int
) -> Page:
    """A page of the studies that meet the conditions, from the one numbered `first`.

    Ids rise in the order that studies were received. A late page is counted off from the end.
    """
    total = count(connection, *conditions)
    size = min(size, total - first)
    if size <= 0:
        return Page([], total, {})
    after = total - first - size
    is_from_end = after < first
    is_rising = (order == Order.OLDEST) != is_from_end
    query = select(studies.c.id).where(*conditions).offset(min(first, after)).limit(size)
    ids = connection.scalars(query.order_by(studies.c.id if is_rising else studies.c.id.desc()))
    return Page(sorted(ids, reverse=order == Order.NEWEST), total, {})


def in_reading_order(
    connection: Connection,
    conditions: Conditions,
    clock: Clock,
    priority: Priority | None,
    first: int,
    size: int,
) -> Page:
    """A page of the open studies that meet the conditions, of one priority or of all."""
    by_priority = dict.fromkeys(Priority, 0)
    ids: list[int] = []
    total = 0
    for run in _RUNS:
        of_run = (*conditions, run.condition(clock))
        length = count(connection, *of_run)
        by_priority[run.priority] += length
        if priority not in (None, run.priority):
            continue
        skipped = max(first - total, 0)
        if skipped < length and len(ids) < size:
            ids += _oldest(connection, of_run, size - len(ids), skipped)
        total += length
    return Page(ids, total, by_priority)


def head(
    connection: Connection, conditions: Conditions, clock: Clock, order: Order, most: int
) -> Sequence[int]:
    """The first studies of a list. In reading order they are all equally grave."""
    if order != Order.GRAVEST:
        query = select(studies.c.id).where(*conditions).order_by(studies.c.id)
        return connection.scalars(query.limit(most)).all()
    heads = (_oldest(connection, (*conditions, run.condition(clock)), most) for run in _RUNS)
    return next(filter(None, heads), [])


def meets(connection: Connection, conditions: Conditions, study_id: int) -> bool:
    """Whether one study meets the conditions."""
    return bool(count(connection, studies.c.id == study_id, *conditions))


def among(study_ids: Sequence[int]) -> ColumnElement[bool]:
    """A condition on `studies`: it is one of these."""
    return studies.c.id.in_(study_ids)


def search(connection: Connection, text: str) -> Sequence[int]:
    """The newest studies whose ID or accession number is this text, or else holds it.

    A name is found by its parts in any order, in the film's header or on the roster.
    """
    listed = select(workers.c.id).where(workers.c.patient_id == text)
    exact = union(
        select(studies.c.id).where(studies.c.patient_id == text),
        select(studies.c.id).where(studies.c.accession_number == text),
        select(studies.c.id).where(studies.c.worker_id.in_(listed)),
    )
    found = _newest(connection, studies.c.id.in_(exact))
    return found or _newest(connection, or_(*_resembles(text)))


def _resembles(text: str) -> Iterator[ColumnElement[bool]]:
    parts = text.replace("^", " ").split() or [text]

    def holds_all(column: ColumnElement[str]) -> ColumnElement[bool]:
        return and_(*(column.icontains(part, autoescape=True) for part in parts))

    # DICOM puts a caret between the family name and the given one, and a Chinese name has no gap.
    yield holds_all(func.replace(studies.c.patient_name, "^", ""))
    yield studies.c.patient_id.icontains(text, autoescape=True)
    yield studies.c.accession_number.icontains(text, autoescape=True)
    yield studies.c.worker_id.in_(select(workers.c.id).where(holds_all(workers.c.name)))


def _newest(connection: Connection, condition: ColumnElement[bool]) -> Sequence[int]:
    query = select(studies.c.id).where(condition).order_by(studies.c.id.desc())
    return connection.scalars(query.limit(MOST_MATCHES)).all()


def _oldest(
    connection: Connection, conditions: Conditions, most: int, skipped: int = 0
) -> Sequence[int]:
    query = select(studies.c.id).where(*conditions).order_by(studies.c.received_at, studies.c.id)
    return connection.scalars(query.offset(skipped).limit(most)).all()
