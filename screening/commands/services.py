"""`screening serve`, `listen`, `worker` and `web`."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, TypeVar

from screening.commands.common import open_store
from screening.errors import DatabaseUnavailableError
from screening.logs import start_logging
from workers.stopping import StopSignal, end_at_once_on_signal

if TYPE_CHECKING:
    from screening.settings import Settings
    from screening.store.database import Database

T = TypeVar("T")
log = logging.getLogger(__name__)
_DATABASE_PATIENCE_SECONDS = 30


def serve() -> None:
    """Migrate the database, then run the listener and a worker on this machine until SIGTERM.

    Once there is an account, it runs the reading station too.
    """
    stop = _start_service()
    from screening.programme.upgrading import gained_referrals
    from screening.store import jobs
    from screening.web.exposure import listening_address
    from workers.station import keep_station
    from workers.supervisor import supervise

    def prepare() -> "tuple[Settings, Database]":
        settings, database = _open_for_work(upgrade=True)
        listening_address(settings)
        # Whatever was claimed before a crash is screened now, not when its lease ends.
        jobs.release(database, jobs.holders(database))
        if gained := gained_referrals(database):
            log.warning(
                "workers gained a referral by an upgrade: run `screening db upgrade` to list them",
                extra={"workers": len(gained)},
            )
        return settings, database

    settings, database = _wait_for_database(prepare)
    listener = _listener(settings, database)
    # The children are supervised from threads, so that they and the listener stop side by side.
    with ThreadPoolExecutor(2) as pool, listener:
        stop.allow_time_to_finish()
        supervisor = pool.submit(supervise, settings, stop.requested)
        station = pool.submit(keep_station, settings, database, stop.requested)
        stop.requested.wait()
    supervisor.result()
    station.result()


def listen() -> None:
    """Receive films over DICOM until SIGTERM. A worker screens them."""
    stop = _start_service()
    with _listener(*_wait_for_database(lambda: open_store(tell=log.warning))):
        stop.allow_time_to_finish()
        stop.requested.wait()


def worker() -> None:
    """Screen received films until SIGTERM, on a GPU if there is one."""
    stop = _start_service()
    from workers.supervisor import supervise

    settings, _ = _wait_for_database(lambda: _open_for_work(upgrade=False))
    stop.allow_time_to_finish()
    supervise(settings, stop.requested)


def web() -> None:
    """Run the reading station until SIGTERM, for readers and clerks to use in a browser."""
    end_at_once_on_signal()
    start_logging()
    from screening.store import accounts
    from screening.web.server import run_station

    settings, database = _wait_for_database(lambda: open_store(tell=log.warning))
    with database.transaction() as connection:
        if not accounts.any_exist(connection):
            log.warning("no one can sign in yet: run `screening user add NAME --role admin`")
    # The server forks, and no connection may be shared across that.
    database.close()
    run_station(settings)


def _start_service() -> StopSignal:
    stop = StopSignal()
    start_logging()
    return stop


def _wait_for_database(prepare: Callable[[], T]) -> T:
    """Calls `prepare` until the database answers. After a power cut, it may come up after us."""
    end = time.monotonic() + _DATABASE_PATIENCE_SECONDS
    while True:
        try:
            return prepare()
        except DatabaseUnavailableError as error:
            log.warning("waiting for the database", extra={"reason": str(error)})
            if time.monotonic() > end:
                raise
        time.sleep(1)


def _open_for_work(*, upgrade: bool) -> "tuple[Settings, Database]":
    """Opens the store, and reports now the faults that would make every worker fail."""
    from screening.store import models
    from workers.app import create_app

    settings, database = open_store(upgrade=upgrade, tell=log.warning)
    create_app(settings)
    log.info("starting", extra={"models": models.active(settings.home, database).version})
    return settings, database


def _listener(settings: "Settings", database: "Database") -> AbstractContextManager[None]:
    """Starts the listener's background work, and returns the context in which it listens."""
    from screening.archive.intake import Intake
    from screening.archive.upkeep import keep_up
    from screening.pacs.listener import listening
    from screening.reports.health import serve_health
    from workers.app import Waker, create_app

    intake = Intake(settings, database)
    serve_health(settings, intake)
    threading.Thread(target=keep_up, args=(settings, intake), name="upkeep", daemon=True).start()
    return listening(settings, intake, Waker(create_app(settings)))
