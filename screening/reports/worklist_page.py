"""One page of the worklist, as one reader may see it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from sqlalchemy import Connection

from screening.programme import dealing
from screening.programme.dealing import Shelf
from screening.programme.sessions import SignedIn
from screening.reports.worklist import WorklistRow, rows_of
from screening.rules.priority import Priority
from screening.settings import Settings
from screening.store import drafts, worklist, worklist_pages
from screening.store.database import Database
from screening.store.tables import now
from screening.store.worklist import Clock
from screening.store.worklist_pages import Conditions, Order, Page

PAGE_ROWS = 50


@dataclass(frozen=True)
class Query:
    """What a reader asks to see. `days` limits it to the studies received within as many days."""

    shelf: Shelf = Shelf.OPEN
    priority: Priority | None = None
    employer: str | None = None
    days: int | None = None
    search: str = ""
    page: int = 1


@dataclass(frozen=True)
class PageRow:
    """A study's row, with the other readers who have it open."""

    study_id: int
    row: WorklistRow
    open_by: Sequence[str]
    has_draft: bool


@dataclass(frozen=True)
class WorklistPage:
    """The rows of one page. `by_priority` is empty unless the list is in reading order."""

    rows: Sequence[PageRow]
    number: int
    total: int
    by_priority: Mapping[Priority, int]
    rechecks: int

    @property
    def last_number(self) -> int:
        """The number of the list's last page."""
        return _last_page(self.total)


def worklist_page(
    settings: Settings, database: Database, reader: SignedIn, query: Query
) -> WorklistPage:
    """The page that was asked for, or the last one if the list has become shorter than that."""
    clock = Clock(now(), settings.overdue_days)
    with database.snapshot() as connection:
        drafted = drafts.studies_of(connection, reader.account.id)
        conditions = _conditions(connection, reader, query, drafted, clock)
        page = _page(connection, reader, query, conditions, clock)
        if query.page > _last_page(page.total):
            query = replace(query, page=_last_page(page.total))
            page = _page(connection, reader, query, conditions, clock)
        open_by = dealing.open_elsewhere(connection, reader)
        lines = worklist.lines(connection, page.ids, clock)
        listed = rows_of(connection, lines, clock, is_blind=reader.is_blind)
        rechecks = 0 if reader.is_blind else worklist.count_rechecks(connection)
    rows = [
        PageRow(
            study_id=line.id,
            row=row,
            open_by=open_by.get(line.id, ()),
            has_draft=line.id in drafted,
        )
        for line, row in zip(lines, listed, strict=True)
    ]
    return WorklistPage(rows, query.page, page.total, page.by_priority, rechecks)


def _conditions(
    connection: Connection, reader: SignedIn, query: Query, drafted: Sequence[int], clock: Clock
) -> Conditions:
    since = clock.now - timedelta(days=query.days) if query.days else None
    wanted = replace(dealing.filter_of(query.shelf, reader), employer=query.employer, since=since)
    conditions = list(worklist.conditions_of(connection, wanted, [query.employer or ""], clock))
    if query.shelf == Shelf.DRAFTS:
        conditions.append(worklist_pages.among(drafted))
    if query.search:
        conditions.append(worklist_pages.among(worklist_pages.search(connection, query.search)))
    return conditions


def _page(
    connection: Connection, reader: SignedIn, query: Query, conditions: Conditions, clock: Clock
) -> Page:
    order = dealing.order_of(query.shelf, reader)
    first = (query.page - 1) * PAGE_ROWS
    if order != Order.GRAVEST:
        return worklist_pages.by_age(connection, conditions, order, first, PAGE_ROWS)
    return worklist_pages.in_reading_order(
        connection, conditions, clock, query.priority, first, PAGE_ROWS
    )


def _last_page(total: int) -> int:
    return max((total - 1) // PAGE_ROWS + 1, 1)
