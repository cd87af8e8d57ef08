"""The audit log: who did what and when.

Each row's hash covers the row before, so an edit or a gap shows.
"""

import getpass
import hashlib
import json
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, insert, select

from screening.errors import ScreeningError
from screening.store.database import Database
from screening.store.tables import audit_log, now

_PAGE = 5000
_LAST = select(audit_log.c.id, audit_log.c.hash).order_by(audit_log.c.id.desc()).limit(1)
_ADD = insert(audit_log)
_account: ContextVar[str | None] = ContextVar("account", default=None)


@contextmanager
def acting_as(account_name: str) -> Iterator[None]:
    """Makes an account the actor of all that this thread does meanwhile."""
    previous = _account.set(account_name)
    try:
        yield
    finally:
        _account.reset(previous)


def local_user() -> str:
    """The actor for what a person does: the signed-in account, or else the system's user."""
    account_name = _account.get()
    if account_name:
        return f"account:{account_name}"
    try:
        name = getpass.getuser()
    except (KeyError, OSError):
        name = f"uid {os.getuid()}"
    return f"{name}@{socket.gethostname()}"


def head(connection: Connection) -> str | None:
    """The newest row's hash, which vouches for all the rows before it."""
    last = connection.execute(_LAST).first()
    return last.hash if last else None


def record(connection: Connection, actor: str, action: str, **detail: Any) -> None:
    """Appends a row, inside the `Database.writing` transaction that makes the change.

    The detail must hold no patient's name or ID.
    """
    number, previous = connection.execute(_LAST).first() or (0, "")
    row = {
        "id": number + 1,
        "at": now(),
        "actor": actor,
        "action": action,
        "detail": json.dumps(detail, default=str),
    }
    connection.execute(_ADD, {**row, "hash": _hash(previous, row)})


def entries(database: Database, since: datetime | None = None) -> Iterator[dict[str, Any]]:
    """The rows in order, fetched by the page so that no transaction waits on the caller."""
    query = select(audit_log).order_by(audit_log.c.id).limit(_PAGE)
    if since:
        query = query.where(audit_log.c.at >= since)
    page = query
    while True:
        with database.transaction() as connection:
            rows = [dict(row) for row in connection.execute(page).mappings()]
        if not rows:
            return
        yield from rows
        page = query.where(audit_log.c.id > rows[-1]["id"])


def verify(
    database: Database,
    earlier_head: str | None = None,
    on_row: Callable[[str, str], None] | None = None,
) -> tuple[int, str]:
    """Checks the hash chain alone, and gives the number of rows and the last hash.

    A head hash that was noted earlier also shows whether the tail was cut off. `on_row` is given
    the action and the detail of each row that passes.
    """
    count = 0
    head = ""
    seen = earlier_head is None
    for count, row in enumerate(entries(database), start=1):
        if row["id"] != count:
            raise ScreeningError(f"audit row {count} was removed")
        if row["hash"] != _hash(head, row):
            raise ScreeningError(f"audit row {count} was edited")
        head = row["hash"]
        seen = seen or head == earlier_head
        if on_row:
            on_row(row["action"], row["detail"])
    if not seen:
        raise ScreeningError(
            f"no audit row has that hash: the log was rewritten, or cut after row {count}"
        )
    return count, head


def _hash(previous: str, row: dict[str, Any]) -> str:
    fields = [
        previous,
        row["id"],
        row["at"].isoformat(),
        row["actor"],
        row["action"],
        row["detail"],
    ]
    return hashlib.sha256(json.dumps(fields).encode()).hexdigest()
