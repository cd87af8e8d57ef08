"""Keeps the reading station running beside the listener, once there is an account."""

import logging
import sys
import threading

from screening.errors import DatabaseUnavailableError, ScreeningError
from screening.settings import Settings
from screening.store import accounts
from screening.store.database import Database
from workers.children import SPAWN, ask_to_end, begin_as_child

log = logging.getLogger(__name__)
_LOOK_FOR_ACCOUNT_SECONDS = 1
_POLL_SECONDS = 0.2
_FIRST_RESTART_SECONDS = 1
_LONGEST_RESTART_SECONDS = 60


def keep_station(settings: Settings, database: Database, stop: threading.Event) -> None:
    """Runs the station in a process of its own until `stop` is set.

    A station that fails is started again, ever more slowly, and never stops the screening.
    """
    while not _has_account(database):
        if stop.wait(_LOOK_FOR_ACCOUNT_SECONDS):
            return
    pause = _FIRST_RESTART_SECONDS
    while not stop.is_set():
        try:
            _run_once(settings, stop)
        except Exception:
            log.exception("cannot start the reading station")
        stop.wait(pause)
        pause = min(2 * pause, _LONGEST_RESTART_SECONDS)


def _has_account(database: Database) -> bool:
    try:
        with database.transaction() as connection:
            return accounts.any_exist(connection)
    except DatabaseUnavailableError:
        return False


def _run_once(settings: Settings, stop: threading.Event) -> None:
    child = SPAWN.Process(target=_serve, args=(settings,), name="station")
    child.start()
    try:
        log.info("reading station started", extra={"pid": child.pid})
        while not stop.wait(_POLL_SECONDS):
            if not child.is_alive():
                log.error("reading station ended; starting another", extra={"code": child.exitcode})
                return
        ask_to_end(child)
    finally:
        child.kill()
        child.join()


def _serve(settings: Settings) -> None:
    """The whole life of the station's process."""
    begin_as_child()
    # Imported here, so that the pages stay out of the parent, which is the listener.
    from screening.web.server import run_station

    try:
        run_station(settings)
    except ScreeningError as error:
        log.error("cannot run the reading station", extra={"reason": str(error)})
        sys.exit(1)
