"""The doctor's checks. Each returns what it found, or raises an error that says how to mend it."""

import socket
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from pynetdicom import build_context
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from screening.analysis.screener import Screener
from screening.archive.inspection import inspect_store
from screening.errors import RefusedError, ScreeningError
from screening.pacs.listener import bind_address
from screening.pacs.peers import associated, check_status
from screening.pacs.tls import server_context
from screening.programme.operating_point import check_flag_rate
from screening.settings import Settings
from screening.store import accounts, commitments, heartbeats, integrity, models, outbox
from screening.store.counts import read_counts
from screening.store.database import Database
from screening.store.files import FileStore
from screening.store.inventory import ListedImage
from screening.web import exposure
from workers.app import create_app, send_wake_up

_OTHERS_MAY_LOOK = 0o077
_QUICK_READ_BYTES = 2**30
_MOST_FILES_NAMED = 100


@dataclass
class Installation:
    """What the checks look at. `thorough` says whether they may take as long as they need."""

    settings: Settings
    thorough: bool

    @cached_property
    def database(self) -> Database:
        """The database, which is never made here: its disk may only be unmounted."""
        database = Database(self.settings, create=False)
        database.check_schema()
        return database

    @cached_property
    def files(self) -> FileStore:
        """The image store, if it is mounted."""
        files = FileStore(self.settings, self.database)
        files.check_present()
        return files


def _data_folder(site: Installation) -> str:
    home = site.settings.home
    files = site.files
    try:
        files.check_writable()
    except RefusedError as error:
        raise ScreeningError(
            f"{error}, so films are refused: mend the disk, free some space, or set retention_days"
        ) from error
    if all(path.stat().st_mode & _OTHERS_MAY_LOOK for path in (home, files.spool.parent)):
        raise ScreeningError(f"other users can look into the images: run `chmod 700 {home}`")
    return f"{home}, {files.free_mb()} MB free"


def _database(site: Installation) -> str:
    heartbeats.check_writable(site.database)
    return f"{site.database.engine.dialect.name}, at revision {site.database.revision()}"


def _broker(site: Installation) -> str:
    app = create_app(site.settings)
    try:
        send_wake_up(app)
    except Exception as error:
        advice = "start Redis, or correct broker_url" if site.settings.broker_url else "free space"
        raise ScreeningError(
            f"it takes no message, so each film waits a few seconds: {advice} ({error})"
        ) from error
    return "Redis" if site.settings.broker_url else "embedded"


def _models(site: Installation) -> str:
    screener = Screener(models.choose(site.settings, None))
    screener.prove()
    return f"{screener.version} loads ({screener.amfnet.engine})"


def _thresholds(site: Installation) -> str:
    return check_flag_rate(site.settings, site.database)


def _listener(site: Installation) -> str:
    address = bind_address(site.settings)
    port = site.settings.port
    tls = "with TLS" if server_context(site.settings) else "without TLS"
    _check_open(address, port, "screening serve")
    return f"{address}:{port} is open, {tls}"


def _station(site: Installation) -> str:
    settings = site.settings
    address = exposure.listening_address(settings)
    with site.database.transaction() as connection:
        everyone = accounts.every(connection)
    if not everyone:
        return "there is no account, so `screening serve` does not run it"
    _check_open(address, settings.web_port, "screening web")
    signers = sum(account.may_sign for account in everyone)
    return f"{exposure.own_url(settings)} is open; {signers} of {len(everyone)} accounts can sign"


def _check_open(address: str, port: int, command: str) -> None:
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    try:
        socket.create_connection((reachable, port), timeout=3).close()
    except OSError:
        raise ScreeningError(f"nothing listens on {address}:{port}: run `{command}`") from None


def _queue(site: Installation) -> str:
    counts = read_counts(site.database, site.settings)
    if problem := counts.stall():
        raise ScreeningError(f"{problem}: run `screening worker`, or read its log")
    if counts.failed:
        raise ScreeningError(
            f"{counts.failed} films failed: the worklist says why; "
            "then `screening reprocess --failed`"
        )
    return f"{counts.pending} pending, none failed"


def _images(site: Installation) -> str:
    most_bytes = None if site.thorough else _QUICK_READ_BYTES
    found = inspect_store(site.database, site.files, most_bytes)
    if found.missing or found.damaged:
        summary = (
            f"{len(found.missing)} files are missing and {len(found.damaged)} are damaged: "
            "copy them from a backup, or send the films again"
        )
        missing = _name_files("missing", found.missing, site.files)
        damaged = _name_files("damaged", found.damaged, site.files)
        raise ScreeningError("\n".join([summary, *missing, *damaged]))
    if found.unlisted and not found.listed:
        raise ScreeningError(
            f"the database lists none of the {found.unlisted} stored films: restore it. "
            "If it is lost for good, the listener will queue them, without their readings"
        )
    summary = "every row has its file, and every digest checks"
    if found.unread:
        summary = (
            f"every row has its file; `screening doctor images` also checks "
            f"the digests of the {found.unread} older ones"
        )
    if found.unlisted:
        summary += f"; the listener will queue {found.unlisted} files that have no row"
    return summary


def _name_files(state: str, images: list[ListedImage], files: FileStore) -> list[str]:
    """An indented line for each image's file, up to a hundred."""
    lines = [f"      {state} {files.image(image.digest)}" for image in images[:_MOST_FILES_NAMED]]
    if len(images) > len(lines):
        lines.append(f"      and {len(images) - len(lines)} more")
    return lines


def _pacs(site: Installation) -> str:
    settings = site.settings
    peers = dict.fromkeys(peer for peer in (settings.pacs, settings.send_results_to) if peer)
    for peer in peers:
        with associated(settings, peer, [build_context(Verification)]) as association:
            check_status(association.send_c_echo(), peer, "an echo")
    with site.database.transaction() as connection:
        count, problem = outbox.unsent(connection)
    if problem:
        raise ScreeningError(
            f"{count} results wait in the outbox: {problem}. `screening pacs send` tries again now"
        )
    with site.database.transaction() as connection:
        count, problem = commitments.unreported(connection)
    if problem:
        raise ScreeningError(f"{count} storage commitment reports wait: {problem}")
    if not peers:
        return "none is set, so no result is sent"
    return f"{' and '.join(map(str, peers))} answered"


def _audit_log(site: Installation) -> str:
    rows, _ = integrity.verify(site.database)
    return f"{rows} rows, intact"


CHECKS: dict[str, Callable[[Installation], str]] = {
    "data folder": _data_folder,
    "database": _database,
    "broker": _broker,
    "models": _models,
    "thresholds": _thresholds,
    "listener": _listener,
    "station": _station,
    "pacs": _pacs,
    "queue": _queue,
    "images": _images,
    "audit log": _audit_log,
}
