"""Connections and transactions, on SQLite or PostgreSQL."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic_core import from_json
from sqlalchemy import URL, Connection, Engine, create_engine, inspect, make_url, text
from sqlalchemy.event import listen
from sqlalchemy.exc import ArgumentError, DBAPIError

from screening.errors import DatabaseUnavailableError, ScreeningError
from screening.settings import Settings
from screening.store.tables import REVISION

EMBEDDED_NAME = "screening.db"
UNFINISHED_BACKUP = "unfinished-backup"
"""The folder in which a backup's database is built. It is removed when the backup is whole."""
BEING_FILLED = "moving"
"""Stands in for the revision of a PostgreSQL database until `db move` has filled it."""
MOVED = (
    "this installation has moved to PostgreSQL: set database_url, "
    "or run `screening db move` again if it was interrupted"
)
_LOCK_WAIT_SECONDS = 30
_TAKE_WRITER_LOCK = f"SELECT pg_advisory_xact_lock({0x5C4EE7})"
# A host that is cut off from the network must not keep its locks. This is set for each
# transaction, since a pooler such as PgBouncer refuses it for a whole connection.
_LIMIT_IDLING = "SET LOCAL idle_in_transaction_session_timeout = '20s'"
_ALLOW_IDLING = "SET LOCAL idle_in_transaction_session_timeout = 0"
# PostgreSQL compiles a query that it expects to be costly, which takes longer than ours run.
_NO_JIT = "SET LOCAL jit = off"
_ENGINE_OPTIONS: dict[str, Any] = {"hide_parameters": True, "json_deserializer": from_json}
_POSTGRES_OPTIONS = {
    "client_encoding": "utf8",
    "connect_timeout": 5,
    "tcp_user_timeout": 20_000,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
}


def database_url(settings: Settings) -> URL:
    """The configured database, or the embedded one."""
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.home / EMBEDDED_NAME))
    with suppress(ArgumentError, ValueError):
        url = make_url(settings.database_url)
        if url.get_backend_name() == "sqlite":
            return url
        if url.get_backend_name() in ("postgres", "postgresql"):
            return url.set(drivername="postgresql+psycopg2")
    raise ScreeningError(
        "bad setting database_url: write it as postgresql://USER:PASSWORD@HOST/NAME"
    )


class Database:
    """One process's access to the database. Make it after any fork.

    An embedded database that does not exist is made, unless `create` is false.
    """

    def __init__(self, settings: Settings, *, create: bool = True) -> None:
        url = database_url(settings)
        self.embedded = url.get_backend_name() == "sqlite"
        self.engine = _sqlite(url, create=create) if self.embedded else _postgres(url)
        self._writer = threading.Lock()
        self._opened_inode = self._inode()

    def transaction(self) -> AbstractContextManager[Connection]:
        """A transaction for reading."""
        return self._begin(sqlite=None, postgres=f"{_LIMIT_IDLING}; {_NO_JIT}")

    def snapshot(self) -> AbstractContextManager[Connection]:
        """A transaction for several queries that must agree. It may last for any time."""
        isolate = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
        return self._begin(sqlite="BEGIN", postgres=f"{isolate}; {_ALLOW_IDLING}; {_NO_JIT}")

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction for a change and its audit row.

        Writers take turns, since each audit row is chained to the one before.
        """
        take_turn = f"{_LIMIT_IDLING}; {_TAKE_WRITER_LOCK}"
        with self._writer, self._begin(sqlite="BEGIN IMMEDIATE", postgres=take_turn) as connection:
            yield connection

    def claiming(self) -> AbstractContextManager[Connection]:
        """A transaction for leasing rows that are selected `FOR UPDATE SKIP LOCKED`."""
        return self.writing() if self.embedded else self.transaction()

    @contextmanager
    def _begin(self, *, sqlite: str | None, postgres: str) -> Iterator[Connection]:
        """A transaction that opens with the statement for this kind of database."""
        opening = sqlite if self.embedded else postgres
        try:
            with self.engine.begin() as connection:
                if opening:
                    connection.exec_driver_sql(opening)
                yield connection
        except DBAPIError as error:
            # Later lines of the driver's message can quote a row.
            cause = str(error.orig).partition("\n")[0]
            raise DatabaseUnavailableError(f"database error: {cause}") from error

    def close(self) -> None:
        """Closes the idle connections. An embedded database is then one whole file."""
        self.engine.dispose()

    def revision(self) -> str | None:
        """The schema's revision, or None for an empty database."""
        with self.transaction() as connection:
            return revision_of(connection)

    def known_revision(self) -> str | None:
        """The schema's revision, or None for an empty database. Refuses one that is not ours."""
        revision = self.revision()
        if revision == BEING_FILLED:
            raise ScreeningError(
                "the move into this database has not finished: "
                "unset database_url, and run `screening db move` again"
            )
        if revision is not None and not (revision.isdecimal() and revision <= REVISION):
            raise ScreeningError(
                f"the database has schema {revision}, from a later release or another program: "
                "install that release, then run `screening db upgrade`; or restore a backup"
            )
        return revision

    def upgrade(self) -> None:
        """Applies the migrations that are due, in one transaction."""
        if self.known_revision() != REVISION:
            with self.writing() as connection:
                migrate(connection)

    def check_schema(self) -> None:
        """Refuses any schema but this release's. An empty embedded database is simply set up."""
        revision = self.known_revision()
        if revision is None and self.embedded:
            self.upgrade()
        elif revision != REVISION:
            raise ScreeningError(
                "the database schema is missing or out of date: run `screening db upgrade`"
            )

    def has_moved(self) -> bool:
        """Whether `db move` has closed this database to new rows."""
        if not self.embedded:
            return False
        closed = text("SELECT count(*) FROM sqlite_master WHERE name = 'images_moved'")
        with self.transaction() as connection:
            return bool(connection.scalar(closed))

    def check_in_use(self) -> None:
        """Refuses a database that has been replaced, moved or migrated since it was opened."""
        if self._inode() != self._opened_inode:
            raise ScreeningError("the database file was moved or replaced: restart the services")
        self.check_schema()
        if self.has_moved():
            raise ScreeningError(MOVED)

    def _inode(self) -> int | None:
        if self.embedded:
            with suppress(FileNotFoundError):
                return Path(self.engine.url.database or "").stat().st_ino
        return None


def revision_of(connection: Connection) -> str | None:
    """The schema's revision as this transaction sees it, or None for an empty database."""
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.execute(text("SELECT version_num FROM alembic_version")).scalar()


def migrate(connection: Connection, revision: str = REVISION) -> None:
    """Brings the schema up to a revision, inside the caller's `writing` transaction."""
    # Alembic is slow to import, and seldom needed.
    from migrations import upgrade

    if connection.dialect.name == "postgresql":
        encoding = connection.scalar(text("SHOW server_encoding"))
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise ScreeningError(
                "the database cannot hold every name: create it with ENCODING 'UTF8'"
            )
    upgrade(connection, revision)


def _postgres(url: URL) -> Engine:
    options = {name: value for name, value in _POSTGRES_OPTIONS.items() if name not in url.query}
    return create_engine(url, pool_pre_ping=True, **_ENGINE_OPTIONS, connect_args=options)


def _sqlite(url: URL, *, create: bool) -> Engine:
    file = Path(url.database or "")
    if not file.exists():
        if (file.parent / UNFINISHED_BACKUP).exists():
            raise ScreeningError(
                f"{file.parent} is a backup that was never finished, and holds no database"
            )
        if not create:
            raise ScreeningError(
                f"there is no {file}: mount its disk, or restore a backup. "
                "On a new installation, run `screening serve`"
            )
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            file.touch(mode=0o600, exist_ok=False)
    engine = create_engine(url, **_ENGINE_OPTIONS, connect_args={"timeout": _LOCK_WAIT_SECONDS})
    listen(engine, "connect", _configure_sqlite)
    return engine


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    # SQLite does not wait for a lock to change the journal mode, and services may start at once.
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    while True:
        try:
            connection.executescript("PRAGMA journal_mode=WAL")
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
    # FULL, because a film is acknowledged as soon as its job is committed.
    connection.executescript("PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON")
