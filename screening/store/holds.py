"""Which reader has which study open, so that two do not read the same one at once."""

from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum

from sqlalchemy import Connection, delete, insert, select

from screening.store.tables import accounts, holds, now


class HoldKind(StrEnum):
    """A study is open on a reader's screen, fetched ahead as their next, or skipped by them."""

    OPEN = "open"
    AHEAD = "ahead"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Hold:
    """One reader's hold on one study."""

    account_id: int
    reader: str
    study_id: int
    kind: str


def in_force(connection: Connection) -> list[Hold]:
    """The holds that have not expired. There are a few for each reader at work."""
    query = (
        select(holds.c.account_id, accounts.c.name, holds.c.study_id, holds.c.kind)
        .join_from(holds, accounts)
        .where(holds.c.expires_at > now())
        .order_by(holds.c.id)
    )
    return [Hold(*row) for row in connection.execute(query)]


def put(
    connection: Connection, account_id: int, study_id: int, kind: HoldKind, lasts: timedelta
) -> None:
    """Gives a reader this hold on a study, in place of any other. Expired holds are cleared."""
    same = (holds.c.account_id == account_id) & (holds.c.study_id == study_id)
    connection.execute(delete(holds).where(same | (holds.c.expires_at <= now())))
    row = {"account_id": account_id, "study_id": study_id, "kind": kind}
    connection.execute(insert(holds), {**row, "expires_at": now() + lasts})


def release(
    connection: Connection, account_id: int, kind: HoldKind, study_id: int | None = None
) -> None:
    """Ends a reader's holds of one kind, on one study or on all."""
    ended = delete(holds).where(holds.c.account_id == account_id, holds.c.kind == kind)
    connection.execute(ended if study_id is None else ended.where(holds.c.study_id == study_id))
