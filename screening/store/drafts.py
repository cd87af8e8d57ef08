"""Forms that readers have begun and not signed. A draft is no reading, and counts for nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, delete, insert, select

from screening.store.tables import drafts, now

Fields = Mapping[str, Sequence[str]]
"""A form's values, by the names of its fields."""


@dataclass(frozen=True)
class Draft:
    """What one reader had entered about one study."""

    fields: Fields
    saved_at: datetime


def find(connection: Connection, account_id: int, study_id: int) -> Draft | None:
    """The reader's draft for the study, if there is one."""
    query = select(drafts.c.fields, drafts.c.saved_at).where(_is(account_id, study_id))
    found = connection.execute(query).first()
    return Draft(*found) if found else None


def studies_of(connection: Connection, account_id: int) -> Sequence[int]:
    """The ids of the studies for which the reader has a draft."""
    query = select(drafts.c.study_id).where(drafts.c.account_id == account_id)
    return connection.scalars(query).all()


def save(connection: Connection, account_id: int, study_id: int, fields: Fields) -> None:
    """Keeps a draft in place of the reader's earlier one."""
    discard(connection, account_id, study_id)
    row = {"account_id": account_id, "study_id": study_id, "fields": fields, "saved_at": now()}
    connection.execute(insert(drafts), row)


def discard(connection: Connection, account_id: int, study_id: int) -> None:
    """Deletes the reader's draft for the study, if there is one."""
    connection.execute(delete(drafts).where(_is(account_id, study_id)))


def _is(account_id: int, study_id: int) -> ColumnElement[bool]:
    return (drafts.c.account_id == account_id) & (drafts.c.study_id == study_id)
