"""Copies the rows of a whole database, and moves an embedded installation to PostgreSQL."""

from sqlalchemy import (
    JSON,
    Connection,
    DateTime,
    MetaData,
    Table,
    exists,
    func,
    insert,
    select,
    text,
)

from screening.errors import ScreeningError
from screening.progress import tracked
from screening.store import audit, integrity
from screening.store.database import BEING_FILLED, MOVED, Database, migrate, revision_of
from screening.store.tables import (
    REVISION,
    UtcTime,
    audit_log,
    holds,
    metadata,
    sessions,
    sign_in_failures,
)

_PAGE = 2000
_CLOSED_BY_A_MOVE = [name for name in metadata.tables if name != audit_log.name]
"""The audit log stays open, since exports and backups of the old database are audited."""
_NOT_COPIED = ("alembic_version", sessions.name, sign_in_failures.name, holds.name)
"""A restored backup must not bring back a session that has been revoked since."""


def copy_rows(source: Connection, target: Connection) -> int:
    """Copies every row with its id into empty tables of the same revision, and counts them."""
    copied = 0
    for table in tracked(_tables_of(target), "Copying tables"):
        last_id = 0
        page = select(table).order_by(table.c.id).limit(_PAGE)
        while rows := source.execute(page.where(table.c.id > last_id)).all():
            target.execute(insert(table), [row._asdict() for row in rows])
            copied += len(rows)
            last_id = rows[-1].id
        if last_id and target.dialect.name == "postgresql":
            sequence = func.pg_get_serial_sequence(table.name, "id")
            target.execute(select(func.setval(sequence, last_id)))
    return copied


def _tables_of(connection: Connection) -> list[Table]:
    """The tables to copy, at any revision, with types that suit either kind."""
    found = MetaData()
    found.reflect(connection, only=lambda name, _: name not in _NOT_COPIED)
    for table in found.tables.values():
        for column in table.columns:
            if isinstance(column.type, DateTime):
                column.type = UtcTime()
            elif isinstance(column.type, JSON):
                column.type = JSON(none_as_null=bool(column.nullable))
            else:
                column.type = column.type.as_generic()
    return found.sorted_tables


def has_audit_row(database: Database, row_hash: str | None) -> bool:
    """Whether a database has the audit row with this hash, and so all the history before it."""
    with database.transaction() as connection:
        return bool(connection.scalar(select(exists().where(audit_log.c.hash == row_hash))))


def move(source: Database, target: Database) -> int:
    """Moves an embedded database to an empty PostgreSQL one, and counts the rows.

    The new one opens only after the old one has closed. So wherever the move is interrupted, no
    film can go where no one looks. The old one can still be read.
    """
    if not source.embedded or target.embedded:
        raise ScreeningError(
            "a move goes from the embedded database to PostgreSQL: "
            "unset database_url, and give the new URL"
        )
    _, head = integrity.verify(source)
    had_moved = source.has_moved()
    _reserve(target, had_moved=had_moved)
    try:
        _close(source)
        with source.snapshot() as old, target.writing() as new:
            copied = copy_rows(old, new)
            audit.record(new, audit.local_user(), "database_moved", rows=copied)
            _set_revision(new, REVISION)
    except BaseException:
        if not had_moved:
            _reopen_unless_filled(source, target)
        raise
    integrity.verify(target, head or None)
    return copied


def _reserve(target: Database, *, had_moved: bool) -> None:
    """Gives the new database its tables, and keeps every service out of it."""
    if target.revision() == BEING_FILLED:
        return
    target.known_revision()
    with target.writing() as connection:
        migrate(connection)
        tables = metadata.sorted_tables
        if any(connection.scalar(select(exists().select_from(table))) for table in tables):
            advice = "create another one"
            if had_moved:
                advice = "if it is the one that you moved to, set database_url"
            raise ScreeningError(f"the new database is not empty: {advice}")
        _set_revision(connection, BEING_FILLED)


def _set_revision(connection: Connection, revision: str) -> None:
    change = text("UPDATE alembic_version SET version_num = :revision")
    connection.execute(change, {"revision": revision})


def _close(source: Database) -> None:
    with source.writing() as connection:
        for name in _CLOSED_BY_A_MOVE:
            connection.exec_driver_sql(
                f"CREATE TRIGGER IF NOT EXISTS {name}_moved BEFORE INSERT ON {name} "
                f"BEGIN SELECT RAISE(ABORT, '{MOVED}'); END"
            )


def _reopen_unless_filled(source: Database, target: Database) -> None:
    """Takes back a move that failed. If PostgreSQL cannot say that it did, both stay closed."""
    # The writer's lock makes this wait for a commit that may still be under way.
    with target.writing() as connection:
        if revision_of(connection) != BEING_FILLED:
            return
    with source.writing() as connection:
        for name in _CLOSED_BY_A_MOVE:
            connection.exec_driver_sql(f"DROP TRIGGER IF EXISTS {name}_moved")
