"""Who is signed in to the reading station, and who lately failed to sign in."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, delete, insert, select, update

from screening.rules.accounts import FAILURES_COUNT_FOR, Attempt
from screening.store.tables import now, sessions, sign_in_failures

LONGEST_SESSION = timedelta(hours=12)
_CLOCK_SLACK = timedelta(minutes=5)


class Message(NamedTuple):
    """A sentence for the top of the user's next page. The tone is `done`, `warning` or `error`."""

    tone: str
    text: str


@dataclass(frozen=True)
class Session:
    """One browser's stay, from signing in."""

    id: int
    account_id: int
    used_at: datetime
    blind: bool
    messages: Sequence[Message]


def start(connection: Connection, account_id: int, token: str) -> None:
    """Stores a new session."""
    present = now()
    row = {
        "account_id": account_id,
        "token_digest": _digest(token),
        "started_at": present,
        "used_at": present,
        "messages": [],
    }
    connection.execute(insert(sessions), row)


def with_token(connection: Connection, token: str, idle_limit: timedelta) -> Session | None:
    """The session that a token opens, unless it has ended."""
    query = select(sessions).where(sessions.c.token_digest == _digest(token), _is_live(idle_limit))
    row = connection.execute(query).first()
    if row is None:
        return None
    messages = [Message(*each) for each in row.messages]
    return Session(row.id, row.account_id, row.used_at, row.blind, messages)


def count_by_account(connection: Connection, idle_limit: timedelta) -> Counter[int]:
    """How many live sessions each account has."""
    return Counter(connection.scalars(select(sessions.c.account_id).where(_is_live(idle_limit))))


def mark_used(connection: Connection, session_id: int) -> None:
    """Starts a session's idle time afresh."""
    connection.execute(update(sessions).where(sessions.c.id == session_id).values(used_at=now()))


def make_blind(connection: Connection, session_id: int) -> None:
    """Makes the rest of a session blind."""
    connection.execute(update(sessions).where(sessions.c.id == session_id).values(blind=True))


def set_messages(connection: Connection, session_id: int, messages: Sequence[Message]) -> None:
    """Replaces the messages that wait for a session's next page."""
    change = update(sessions).where(sessions.c.id == session_id)
    connection.execute(change.values(messages=[list(message) for message in messages]))


def forget_messages(connection: Connection) -> None:
    """Drops every waiting message, since one may name a worker."""
    connection.execute(update(sessions).values(messages=[]))


def end(connection: Connection, session_id: int) -> None:
    """Ends one session."""
    connection.execute(delete(sessions).where(sessions.c.id == session_id))


def end_all_of(connection: Connection, account_id: int) -> int:
    """Ends an account's sessions, and counts them."""
    return connection.execute(delete(sessions).where(sessions.c.account_id == account_id)).rowcount


def sweep(connection: Connection, idle_limit: timedelta) -> None:
    """Deletes the sessions that have expired, and the failures that no longer count."""
    connection.execute(delete(sessions).where(~_is_live(idle_limit)))
    present = now()
    counts = sign_in_failures.c.at.between(present - FAILURES_COUNT_FOR, present + _CLOCK_SLACK)
    connection.execute(delete(sign_in_failures).where(~counts))


def failures(connection: Connection) -> list[Attempt]:
    """The failed attempts that `sweep` has left."""
    rows = connection.execute(select(sign_in_failures))
    return [Attempt(row.at, row.name_digest, row.address) for row in rows]


def add_failure(connection: Connection, attempt: Attempt) -> None:
    """Counts an attempt as failed."""
    connection.execute(insert(sign_in_failures), vars(attempt))


def forgive(connection: Connection, name_digest: str, address: str | None = None) -> None:
    """Forgets a name's failures at one address, or else at all of them."""
    chosen = delete(sign_in_failures).where(sign_in_failures.c.name_digest == name_digest)
    if address is not None:
        chosen = chosen.where(sign_in_failures.c.address == address)
    connection.execute(chosen)


def _is_live(idle_limit: timedelta) -> ColumnElement[bool]:
    """A session that was used in the future is not live: the clock has been set back since."""
    present = now()
    return and_(
        sessions.c.started_at > present - LONGEST_SESSION,
        sessions.c.used_at.between(present - idle_limit, present + _CLOCK_SLACK),
    )


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
