"""Makes or renews a backup, which is itself an embedded data folder."""

import fcntl
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from screening.errors import ScreeningError, UnreadableError
from screening.imaging.disk import flush_to_disk
from screening.progress import tracked
from screening.settings import Settings
from screening.store import audit, copying, erasing, integrity, inventory
from screening.store.database import EMBEDDED_NAME, UNFINISHED_BACKUP, Database, migrate
from screening.store.files import PREFIXES, UNFINISHED_SUFFIX, FileStore, write_atomically
from screening.store.inventory import ListedImage
from screening.store.tables import REVISION

_OTHER_FILES = ("overlays/??/*.jpg", "overlays/??/*.npz", "models/[0-9]*/*")
_LAST_CHECKED = "last-checked"
"""The file that holds the digest at which the last run stopped reading old copies."""
_CHECK_AT_LEAST_BYTES = 20 * 2**30
_RUNS_TO_CHECK_ALL = 30


@dataclass
class BackupReport:
    """What one run did."""

    rows: int = 0
    new_files: int = 0
    mended_files: int = 0
    """Copies that had gone bad, and were replaced."""
    lost: list[ListedImage] = field(default_factory=list)
    """Films that are sound neither in the store nor in the backup."""


def back_up(
    settings: Settings, database: Database, folder: Path, *, check_all: bool = False
) -> BackupReport:
    """Copies the database, at whatever revision it has, and the files that the backup lacks.

    The rows are copied before the files and put in place after them, so an interrupted run leaves
    the last backup whole. With `check_all`, every old copy is read, however large the backup.
    """
    if folder.resolve().is_relative_to(settings.home.resolve()):
        raise ScreeningError(
            "a backup must lie outside the data folder, and had best be on another disk"
        )
    revision = database.known_revision()
    if revision is None:
        raise ScreeningError("the database is empty, so there is nothing to back up")
    originals = FileStore(settings, database)
    originals.check_present()
    in_backup = Settings(home=folder)
    _refuse_other_history(database, in_backup)
    with _workspace(in_backup.home) as workspace:
        with database.writing() as connection:
            audit.record(connection, audit.local_user(), "backed_up")
        with closing(Database(Settings(home=workspace))) as snapshot:
            report = BackupReport(rows=_copy_database(database, snapshot, revision))
            if revision == REVISION and (in_backup.home / EMBEDDED_NAME).exists():
                _refuse_unsound_record(snapshot)
            copies = FileStore(in_backup, snapshot)
            listed = _listed_images(snapshot, copies)
            kept = [image for image in listed if not image.is_deleted]
            _copy_images(originals, copies, kept, report, check_all=check_all)
            report.new_files += _copy_other_files(settings.home, in_backup.home)
            erased = erasing.erased_digests(snapshot) - {image.digest for image in kept}
            expired = _expired(snapshot, listed)
        (workspace / EMBEDDED_NAME).replace(in_backup.home / EMBEDDED_NAME)
        flush_to_disk(in_backup.home)
        for digest in erased:
            copies.delete(digest)
        for digest in expired:
            if copies.image(digest).exists():
                copies.delete(digest)
    return report


def _refuse_other_history(database: Database, in_backup: Settings) -> None:
    if not (in_backup.home / EMBEDDED_NAME).exists():
        return
    with closing(Database(in_backup)) as earlier:
        if earlier.revision() is None:
            return
        with earlier.transaction() as connection:
            head = audit.head(connection)
    if head and not copying.has_audit_row(database, head):
        raise ScreeningError(
            f"{in_backup.home} holds records that this installation lacks: choose another folder"
        )


@contextmanager
def _workspace(folder: Path) -> Iterator[Path]:
    """An empty folder for this run alone. Its parent stays after a failure, to mark the backup."""
    marker = folder / UNFINISHED_BACKUP
    was_interrupted = marker.exists()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    marker.mkdir(mode=0o700, exist_ok=True)
    flush_to_disk(folder)
    with (marker / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ScreeningError(f"another backup is being written to {folder}") from None
        if was_interrupted:
            for pattern in ("images/??/", "overlays/??/", "models/*/"):
                for unfinished in folder.glob(f"{pattern}*{UNFINISHED_SUFFIX}"):
                    unfinished.unlink()
        workspace = marker / "database"
        shutil.rmtree(workspace, ignore_errors=True)
        try:
            yield workspace
        finally:
            shutil.rmtree(workspace, ignore_errors=True)
    shutil.rmtree(marker)


def _copy_database(database: Database, snapshot: Database, revision: str) -> int:
    with snapshot.writing() as target, database.snapshot() as source:
        migrate(target, revision)
        rows = copying.copy_rows(source, target)
    audit.verify(snapshot)
    return rows


def _refuse_unsound_record(snapshot: Database) -> None:
    """A database whose results or readings were changed must not replace an earlier copy."""
    try:
        integrity.verify(snapshot)
    except ScreeningError as error:
        raise ScreeningError(
            f"{error}. The last backup is kept as it is: back up to another folder"
        ) from error


def _listed_images(snapshot: Database, copies: FileStore) -> list[ListedImage]:
    return [image for folder in inventory.folders(snapshot, copies) for image in folder.listed]


def _expired(snapshot: Database, listed: list[ListedImage]) -> set[str]:
    """The digests of the copies to delete, now that retention has deleted the originals.

    Earlier releases also deleted films that are still needed, and those copies stay.
    """
    if snapshot.revision() != REVISION:
        return set()
    deleted = {image.digest for image in listed if image.is_deleted}
    return deleted - inventory.deleted_but_needed(snapshot)


def _copy_images(
    originals: FileStore,
    copies: FileStore,
    kept: list[ListedImage],
    report: BackupReport,
    *,
    check_all: bool,
) -> None:
    """Gives the backup a sound copy of each film. A damaged original is never copied."""
    to_check = kept if check_all else _next_to_check(kept, copies.home)
    checked = {image.digest for image in to_check}
    for image in tracked(kept, "Copying films"):
        copy = copies.image(image.digest)
        had_copy = copy.exists()
        if had_copy:
            is_doubted = image.digest in checked or copy.stat().st_size != image.size_bytes
            if not is_doubted or copies.is_intact(image.digest):
                continue
        # Even with no file in it, the folder shows that this store is the database's own.
        copy.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            write_atomically(copy, originals.read(image.digest))
        except UnreadableError:
            report.lost.append(image)
            continue
        if had_copy:
            report.mended_files += 1
        else:
            report.new_files += 1
    _flush_folders([copies.image(prefix) for prefix in PREFIXES])
    if to_check:
        write_atomically(copies.home / _LAST_CHECKED, to_check[-1].digest.encode())


def _next_to_check(kept: list[ListedImage], folder: Path) -> list[ListedImage]:
    """The copies to read in this run: all of a small backup, or the next share of a large one."""
    last_checked = ""
    with suppress(FileNotFoundError):
        last_checked = (folder / _LAST_CHECKED).read_text(errors="replace")
    total_bytes = sum(image.size_bytes for image in kept)
    share = max(_CHECK_AT_LEAST_BYTES, total_bytes // _RUNS_TO_CHECK_ALL)
    in_turn = sorted(kept, key=lambda image: (image.digest <= last_checked, image.digest))
    return inventory.first_bytes(in_turn, share)


def _copy_other_files(home: Path, folder: Path) -> int:
    """Copies the overlays and models that the backup lacks, and counts them."""
    copied = []
    originals = [path for pattern in _OTHER_FILES for path in home.glob(pattern)]
    for original in tracked(originals, "Copying overlays and models"):
        copy = folder / original.relative_to(home)
        # Retention may delete an overlay at any moment.
        with suppress(FileNotFoundError):
            if not copy.exists():
                write_atomically(copy, original.read_bytes())
                copied.append(copy)
    _flush_folders(copied)
    return len(copied)


def _flush_folders(files: list[Path]) -> None:
    """Makes the names of these files, and of their folders, survive a power cut."""
    for folder in {parent for file in files for parent in file.parents[:2]}:
        with suppress(FileNotFoundError):
            flush_to_disk(folder)
