"""Deals out the studies to the readers who are at work, so that no two are given the same one."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from enum import StrEnum

from sqlalchemy import Connection

from screening.programme.sessions import SignedIn
from screening.settings import Settings
from screening.store import holds, worklist, worklist_pages
from screening.store.database import Database
from screening.store.holds import Hold, HoldKind
from screening.store.tables import now
from screening.store.worklist import Clock, Filter
from screening.store.worklist_pages import Order

_LASTS = {
    HoldKind.OPEN: timedelta(minutes=10),
    HoldKind.AHEAD: timedelta(minutes=10),
    HoldKind.SKIPPED: timedelta(hours=1),
}


class Shelf(StrEnum):
    """The lists that a reader can choose from."""

    OPEN = "open"
    UNREAD = "unread"
    SECOND = "second"
    DISPUTED = "disputed"
    RECHECK = "recheck"
    DRAFTS = "drafts"
    MINE = "mine"
    SIGNED = "signed"
    PRIOR = "prior"
    ALL = "all"


TO_READ = (Shelf.OPEN, Shelf.UNREAD, Shelf.SECOND, Shelf.DISPUTED)
"""The lists from which studies are dealt."""
_FOR_THE_BLIND = (Shelf.OPEN, Shelf.UNREAD, Shelf.SECOND, Shelf.DRAFTS, Shelf.MINE, Shelf.ALL)
"""Being on one of these says nothing of what the models or another reader have found."""


def shelves_of(reader: SignedIn) -> Sequence[Shelf]:
    """The lists that this reader may see."""
    return _FOR_THE_BLIND if reader.is_blind else tuple(Shelf)


def order_of(shelf: Shelf, reader: SignedIn) -> Order:
    """The order of a list. Whoever reads blind gets no hint from it."""
    if shelf not in TO_READ:
        return Order.NEWEST
    return Order.OLDEST if reader.is_blind else Order.GRAVEST


def filter_of(shelf: Shelf, reader: SignedIn) -> Filter:
    """The studies on a list. No one is offered a study to read that they have read already.

    As on the command line, a blind second reader also gets those that one reading has signed.
    """
    names = (reader.account.name, *reader.account.former_names)
    to_read = Filter(unread_by=names, only_open=True)
    if shelf == Shelf.SECOND and reader.is_blind:
        return Filter(unread_by=names, blind_for=reader.account.name)
    return {
        Shelf.OPEN: replace(to_read, state="all"),
        Shelf.UNREAD: replace(to_read, state="unread"),
        Shelf.SECOND: replace(to_read, state="read_once"),
        Shelf.DISPUTED: replace(to_read, state="disputed"),
        Shelf.RECHECK: Filter(state="recheck"),
        Shelf.MINE: Filter(state="all", read_by=names),
        Shelf.SIGNED: Filter(state="signed"),
        Shelf.PRIOR: Filter(state="prior"),
    }.get(shelf, Filter(state="all"))


def take_next(settings: Settings, database: Database, reader: SignedIn, shelf: Shelf) -> int | None:
    """Opens the first study of a list that no one else has open, and gives its id."""
    return _deal(settings, database, reader, shelf, HoldKind.OPEN)


def keep_open(
    settings: Settings, database: Database, reader: SignedIn, shelf: Shelf, study_id: int
) -> int | None:
    """Marks a study as open for a while longer, and gives the one that is likely to come next."""
    with database.writing() as connection:
        _hold(connection, reader, study_id, HoldKind.OPEN)
    return _deal(settings, database, reader, shelf, HoldKind.AHEAD, besides=study_id)


def skip(database: Database, reader: SignedIn, study_id: int) -> None:
    """Leaves a study to the other readers for a while."""
    with database.writing() as connection:
        _hold(connection, reader, study_id, HoldKind.SKIPPED)


def close(database: Database, reader: SignedIn, study_id: int) -> None:
    """Lets go of a study that was open, and of the one that was fetched ahead."""
    with database.writing() as connection:
        holds.release(connection, reader.account.id, HoldKind.OPEN, study_id)
        holds.release(connection, reader.account.id, HoldKind.AHEAD)


def open_elsewhere(connection: Connection, reader: SignedIn) -> dict[int, list[str]]:
    """The other readers who have each study open."""
    found: dict[int, list[str]] = {}
    for hold in holds.in_force(connection):
        if _is_anothers(hold, reader, HoldKind.OPEN):
            found.setdefault(hold.study_id, []).append(hold.reader)
    return found


def _deal(
    settings: Settings,
    database: Database,
    reader: SignedIn,
    shelf: Shelf,
    kind: HoldKind,
    besides: int = 0,
) -> int | None:
    """Gives a reader a hold on the next study.

    The search runs outside the writers' turn, so that it never delays the listener. Its answer is
    checked again within the turn. If another reader was quicker, the search starts anew.
    """
    while True:
        clock = Clock(now(), settings.overdue_days)
        with database.transaction() as connection:
            wanted = list(worklist.conditions_of(connection, filter_of(shelf, reader), [], clock))
            held = holds.in_force(connection)
            free = [*wanted, ~worklist_pages.among([besides, *_barred(held, reader)])]
            order = order_of(shelf, reader)
            first = worklist_pages.head(connection, free, clock, order, len(held) + 1)
        if not first:
            return None
        chosen = min(first, key=lambda study_id: _reluctance(study_id, held, reader))
        with database.writing() as connection:
            is_taken = chosen in open_elsewhere(connection, reader)
            if not is_taken and worklist_pages.meets(connection, wanted, chosen):
                holds.release(connection, reader.account.id, HoldKind.AHEAD)
                _hold(connection, reader, chosen, kind)
                return chosen


def _barred(held: Sequence[Hold], reader: SignedIn) -> list[int]:
    """The studies that another reader has open, or that this one has skipped."""
    return [
        hold.study_id
        for hold in held
        if _is_anothers(hold, reader, HoldKind.OPEN)
        or (hold.account_id == reader.account.id and hold.kind == HoldKind.SKIPPED)
    ]


def _reluctance(study_id: int, held: Sequence[Hold], reader: SignedIn) -> tuple[bool, bool]:
    """Among equally grave studies, a reader's own comes first, and another's next one last."""
    on_study = [hold for hold in held if hold.study_id == study_id]
    is_own = any(hold.account_id == reader.account.id for hold in on_study)
    return not is_own, any(_is_anothers(hold, reader, HoldKind.AHEAD) for hold in on_study)


def _is_anothers(hold: Hold, reader: SignedIn, kind: HoldKind) -> bool:
    return hold.account_id != reader.account.id and hold.kind == kind


def _hold(connection: Connection, reader: SignedIn, study_id: int, kind: HoldKind) -> None:
    holds.put(connection, reader.account.id, study_id, kind, _LASTS[kind])
