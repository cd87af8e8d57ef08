"""Studies that wait to be derived again, after an upgrade or a change of the reading rule.

They are marked in the transaction that makes the change, and then worked off in short turns. So the
work can be interrupted at any point, and whoever next opens the database finishes it.
"""

from collections.abc import Sequence
from enum import StrEnum

from sqlalchemy import Connection, select, update

from screening.rules.verdict import ReadingState
from screening.store import seals, verdicts
from screening.store.database import Database
from screening.store.queries import chunks, count
from screening.store.tables import studies
from screening.store.turns import in_turns

_IS_STALE = studies.c.stale.is_not(None)


class Cause(StrEnum):
    """Why a study waits.

    After an `upgrade` from a release without seals, its results and readings are also sealed.
    After a later one it waits for `new_rules`, since to seal it again would hide an edit.
    """

    UPGRADE = "upgrade"
    NEW_RULES = "new_rules"
    READING_RULE = "reading_rule"


def count_stale(connection: Connection, cause: Cause | None = None) -> int:
    """How many studies wait, for this cause or for any."""
    if cause is None:
        return count(connection, _IS_STALE)
    return count(connection, _IS_STALE, studies.c.stale == cause)


def mark_read_once(connection: Connection) -> None:
    """Marks the studies whose verdict depends on the reading rule."""
    affected = (studies.c.reading_state == ReadingState.READ_ONCE, ~_IS_STALE)
    connection.execute(update(studies).where(*affected).values(stale=Cause.READING_RULE))


def work_off(database: Database) -> None:
    """Derives every study that waits."""
    waiting = select(studies.c.id).where(_IS_STALE).order_by(studies.c.id)
    with database.transaction() as connection:
        study_ids = connection.scalars(waiting).all()
    in_turns(database, chunks(study_ids), _derive)


def _derive(connection: Connection, study_ids: Sequence[int]) -> None:
    # Another process may have done some of them by now.
    still_stale = (studies.c.id.in_(study_ids), _IS_STALE)
    query = select(studies.c.id, studies.c.stale).where(*still_stale)
    causes = dict(connection.execute(query).all())
    upgraded = [study_id for study_id, cause in causes.items() if cause == Cause.UPGRADE]
    if upgraded:
        seals.seal_older_rows(connection, upgraded)
    referred = verdicts.refresh(connection, list(causes))
    if referred:
        gained = update(studies).where(studies.c.id.in_(referred))
        connection.execute(gained.values(referred_by_upgrade=True))
    connection.execute(update(studies).where(*still_stale).values(stale=None))
