"""The image store. Files are named by a hash of their content, never by what a sender chose."""

import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from sqlalchemy import select

from screening.errors import FileAccessError, RefusedError, ScreeningError, UnreadableError
from screening.imaging.disk import flush_to_disk
from screening.settings import Settings
from screening.store.database import Database
from screening.store.digests import has_digest
from screening.store.spool import Bytes, SpoolFile
from screening.store.tables import images

DAMAGED = "the stored file is damaged: send the film again, or restore it from a backup"
PREFIXES = tuple(f"{number:02x}" for number in range(256))
"""The store's folders. Each holds the images whose digests begin with its name."""
UNFINISHED_SUFFIX = ".part"
_ABANDONED_SECONDS = 600
_NEWEST_KEPT = (
    select(images.c.digest)
    .where(images.c.deleted_at.is_(None))
    .order_by(images.c.id.desc())
    .limit(1)
)


class DamagedFileError(UnreadableError):
    """A stored file no longer holds what was received."""


class FileStore:
    """Images, with their overlays and sketches, under the data folder."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self.home = settings.home
        self.spool = self.home / "images" / "spool"
        self._minimum_free_mb = settings.minimum_free_mb
        self._database = database
        self._checked_spool: tuple[int, int] | None = None
        self._durable_folders: set[Path] = set()
        # A store that is away now may be back by the time that a film comes.
        with suppress(ScreeningError, OSError):
            self.check_present()

    def image(self, digest: str) -> Path:
        """Where an image is kept. To use its content, call `read`."""
        return self.home / "images" / digest[:2] / digest

    def overlay(self, digest: str, models: str) -> Path:
        """Where the picture of an image's findings under a model version is kept."""
        return self.home / "overlays" / digest[:2] / f"{digest}.{models}.jpg"

    def sketch(self, digest: str, models: str) -> Path:
        """Where the small copy of an image is kept, by which it is compared with other films."""
        return self.overlay(digest, models).with_suffix(".npz")

    def digests(self, prefix: str) -> set[str]:
        """The digests of the files in one of the store's `PREFIXES`."""
        return {path.name for path in self.image(prefix).parent.glob(prefix + "?" * 62)}

    def read(self, digest: str) -> bytes:
        """The whole file of an image, checked against its digest.

        Raises `DamagedFileError` if it has changed, and `FileAccessError` if it cannot be read.
        """
        try:
            content = self.image(digest).read_bytes()
        except OSError as error:
            raise FileAccessError(f"the file cannot be read: {error.strerror}") from error
        if not has_digest(content, digest):
            raise DamagedFileError(DAMAGED)
        return content

    def is_intact(self, digest: str) -> bool:
        """Whether an image is there, and still holds what was received."""
        try:
            self.read(digest)
        except UnreadableError:
            return False
        return True

    def check_present(self) -> None:
        """Raises `RefusedError` unless this is the store that the database describes.

        A disk that is not mounted leaves an empty folder in its place, and films that were kept
        there would vanish when it came back. The folders of a new installation are made here.
        """
        with suppress(FileNotFoundError):
            if _identity(self.spool) == self._checked_spool:
                return
        with self._database.transaction() as connection:
            newest = connection.scalar(_NEWEST_KEPT)
        if newest and not self.image(newest).parent.is_dir():
            raise RefusedError(
                f"the image store is not at {self.spool.parent}: mount or restore it. "
                f"If it is lost for good, create the folder {self.image(newest).parent}"
            )
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.spool.mkdir(mode=0o700, parents=True, exist_ok=True)
        flush_to_disk(self.home)
        self._durable_folders.clear()
        self._checked_spool = _identity(self.spool)

    def check_writable(self) -> None:
        """Writes a small file as a film would be written, and raises `RefusedError` on a fault."""
        try:
            probe = self.begin(b"probe", "")
            try:
                probe.finish()
            finally:
                probe.discard()
        except OSError as error:
            raise unwritable(error) from error

    def free_mb(self) -> int:
        """The space left on the store's disk. A store that is away has none."""
        try:
            return shutil.disk_usage(self.spool).free // 2**20
        except FileNotFoundError:
            return 0

    def begin(self, meta: Bytes, syntax: str) -> SpoolFile:
        """Starts a new file in the spool, with its meta information and no body yet."""
        self.check_present()
        # The reserve leaves the database room for the results of the films that are already here.
        if self.free_mb() < self._minimum_free_mb:
            raise RefusedError(f"the image store has less than {self._minimum_free_mb} MB free")
        return SpoolFile(self.spool, meta, syntax)

    def keep(self, spooled: SpoolFile) -> str:
        """Puts a file in its place, whole on the disk, and returns its digest.

        It replaces a file that is already there, so sending a film again mends a damaged copy.
        """
        path = self.image(spooled.finish())
        path.parent.mkdir(mode=0o700, exist_ok=True)
        if path.parent not in self._durable_folders:
            flush_to_disk(path.parent.parent)
            self._durable_folders.add(path.parent)
        spooled.path.replace(path)
        flush_to_disk(path.parent)
        return path.name

    def keep_overlay(self, digest: str, models: str, jpeg: bytes) -> None:
        """Writes an overlay. Even after a power cut it is either whole or absent."""
        write_atomically(self.overlay(digest, models), jpeg)

    def keep_sketch(self, digest: str, models: str, content: bytes) -> None:
        """Writes a sketch. Even after a power cut it is either whole or absent."""
        write_atomically(self.sketch(digest, models), content)

    def copy_pictures(self, digest: str, new_digest: str) -> None:
        """Gives an image the overlays and sketches of another that has the same pixels."""
        for path in list(self.overlay(digest, "any").parent.glob(f"{digest}.*")):
            if path.suffix != UNFINISHED_SUFFIX:
                name = new_digest + path.name.removeprefix(digest)
                copy = self.overlay(new_digest, "any").with_name(name)
                write_atomically(copy, path.read_bytes())

    def delete(self, digest: str) -> None:
        """Deletes an image with its overlays and sketches, even any that were left unfinished."""
        overlays = self.overlay(digest, "any").parent.glob(f"{digest}.*")
        for path in (*overlays, self.image(digest)):
            path.unlink(missing_ok=True)

    def sweep_spool(self) -> None:
        """Deletes the half-written files of a killed process. None of them was acknowledged."""
        for path in self.spool.iterdir():
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    path.unlink()


def write_atomically(path: Path, content: bytes) -> None:
    """Writes a private file so that its name never holds a part of the content."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(
        dir=path.parent, prefix=f"{path.name}.", suffix=UNFINISHED_SUFFIX
    )
    unfinished = Path(name)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def unwritable(error: OSError) -> RefusedError:
    """The refusal of an object that met a fault of the disk."""
    return RefusedError(f"the image store cannot be written: {error.strerror}")


def _identity(folder: Path) -> tuple[int, int]:
    """A folder's device and inode, which change when a disk is mounted over it or taken away."""
    about = folder.stat()
    return about.st_dev, about.st_ino
