"""Erasure, the one change to rows that are otherwise only appended to."""

import json
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, Table, delete, exists, select, text, update

from screening.errors import ScreeningError
from screening.rules.identity import Identity
from screening.store import audit, seals, sessions, tables, verdicts
from screening.store.database import Database
from screening.store.jobs import IS_OPEN
from screening.store.personal import Ids
from screening.store.tables import audit_log, drafts, images, jobs, readings, studies

Redact = Callable[[str], str]
_FINISHED = "erasure_finished"
_FREE_TEXT = ((seals.READINGS, "note"), (seals.WITHDRAWALS, "reason"), (seals.FOLLOWUPS, "note"))
_APPEND_ONLY = (tables.results, readings, tables.withdrawals, tables.followups)
_TRIGGER = text("SELECT sql FROM sqlite_master WHERE type = 'trigger' AND name = :name")


def is_being_screened(connection: Connection, study_ids: Collection[int]) -> bool:
    """Whether a worker has one of these studies' images in hand."""
    own_images = select(images.c.id).where(images.c.study_id.in_(study_ids))
    held = exists().where(jobs.c.image_id.in_(own_images), IS_OPEN, jobs.c.worker.is_not(None))
    return bool(connection.scalar(select(held)))


def relabel_study(connection: Connection, study_id: int, owner: Identity, redact: Redact) -> None:
    """Puts the person whose a study is in place of the patient that its header named."""
    chosen = studies.c.id == study_id
    accession_number = connection.execute(select(studies.c.accession_number).where(chosen)).scalar()
    header = {
        "patient_id": owner.patient_id,
        "issuer": owner.issuer,
        "patient_name": owner.name,
        "birth_date_text": f"{owner.birth_date:%Y%m%d}" if owner.birth_date else "",
        "sex": "",
        "accession_number": redact(accession_number or ""),
    }
    connection.execute(update(studies).where(chosen).values(header))


def replace_file(connection: Connection, image_id: int, digest: str, size_bytes: int) -> None:
    """Points an image's row at its relabelled file."""
    change = update(images).where(images.c.id == image_id)
    connection.execute(change.values(digest=digest, size_bytes=size_bytes))


def erase(
    connection: Connection, ids: Ids, digests: Collection[str], redact: Redact, reason: str
) -> None:
    """Deletes the rows, redacts other people's notes, and tells the audit log which they were.

    The `digests` are of the files that go, so that a backup can delete its copies.
    """
    with _unlocked(connection):
        for name, numbers in reversed(ids.items()):
            table = tables.metadata.tables[name]
            connection.execute(delete(table).where(table.c.id.in_(numbers)))
        told = {**ids, "digests": sorted(digests), "reason": reason}
        audit.record(connection, audit.local_user(), seals.ERASED, **told)
        _redact(connection, images, "origin", redact)
        _redact_notes(connection, redact)
        _redact_drafts(connection, redact)
        sessions.forget_messages(connection)


def erased_digests(database: Database) -> set[str]:
    """The digests of all the files that were ever erased."""
    query = select(audit_log.c.detail).where(audit_log.c.action == seals.ERASED)
    with database.transaction() as connection:
        details = connection.scalars(query).all()
    return {digest for detail in details for digest in json.loads(detail).get("digests", ())}


def is_unfinished(database: Database) -> bool:
    """Whether the last erasure stopped before `finish` was through."""
    last = (
        select(audit_log.c.action)
        .where(audit_log.c.action.in_([seals.ERASED, _FINISHED]))
        .order_by(audit_log.c.id.desc())
        .limit(1)
    )
    with database.transaction() as connection:
        return bool(connection.scalar(last) == seals.ERASED)


def finish(database: Database) -> None:
    """Rewrites an embedded database, whose free pages and journal still hold the deleted text."""
    if database.embedded:
        with database.transaction() as connection:
            connection.exec_driver_sql("VACUUM")
            is_busy, *_ = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()
        if is_busy:
            raise ScreeningError("another process, such as a backup, is reading the database")
    with database.writing() as connection:
        audit.record(connection, audit.local_user(), _FINISHED)


def _redact_notes(connection: Connection, redact: Redact) -> None:
    resealed = {}
    for sealed, column in _FREE_TEXT:
        changed = _redact(connection, sealed.table, column, redact)
        if changed:
            which = sealed.table.c.id.in_(changed)
            resealed[sealed.table.name] = dict(sealed.seals(connection, which))
    if resealed:
        audit.record(connection, audit.local_user(), seals.REDACTED, **resealed)
        noted = select(readings.c.study_id).where(readings.c.id.in_(resealed.get("readings", ())))
        verdicts.refresh(connection, connection.scalars(noted.distinct()).all())


def _redact_drafts(connection: Connection, redact: Redact) -> None:
    """Redacts the drafts on other people's studies. The person's own went with their studies."""
    for number, fields in connection.execute(select(drafts.c.id, drafts.c.fields)).all():
        redacted = {name: list(map(redact, values)) for name, values in fields.items()}
        if redacted != fields:
            connection.execute(update(drafts).where(drafts.c.id == number).values(fields=redacted))


def _redact(connection: Connection, table: Table, column: str, redact: Redact) -> list[int]:
    """Redacts a column, and gives the ids of the rows that changed."""
    changed = []
    filled = select(table.c.id, table.c[column]).where(table.c[column] != "")
    for number, words in connection.execute(filled).all():
        redacted = redact(words)
        if redacted != words:
            connection.execute(update(table).where(table.c.id == number).values({column: redacted}))
            changed.append(number)
    return changed


@contextmanager
def _unlocked(connection: Connection) -> Iterator[None]:
    """Lifts the append-only triggers, for this transaction alone. A rollback restores them too."""
    restoring: list[str] = []
    for table in _APPEND_ONLY:
        if connection.dialect.name == "sqlite":
            for name in (f"{table.name}_no_update", f"{table.name}_no_delete"):
                restoring += connection.scalars(_TRIGGER, {"name": name}).all()
                connection.exec_driver_sql(f"DROP TRIGGER IF EXISTS {name}")
        else:
            trigger = f"TRIGGER {table.name}_append_only"
            connection.exec_driver_sql(f"ALTER TABLE {table.name} DISABLE {trigger}")
            restoring.append(f"ALTER TABLE {table.name} ENABLE {trigger}")
    yield
    for statement in restoring:
        connection.exec_driver_sql(statement)
