"""The image store: files named by a hash of their content, never by anything that a sender chose."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

from screening.errors import RefusedError
from screening.imaging.disk import flush_to_disk
from screening.settings import Settings
from screening.store.drafts import Bytes, Draft

_ABANDONED_SECONDS = 600


class FileStore:
    """Images and their overlays, under the data folder."""

    def __init__(self, settings: Settings) -> None:
        self.home, self.minimum_free_mb = settings.home, settings.minimum_free_mb
        self.spool = self.home / "images" / "spool"
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.spool.mkdir(mode=0o700, parents=True, exist_ok=True)
        flush_to_disk(self.home)
        self._durable_folders: set[Path] = set()

    def image(self, digest: str) -> Path:
        """Where an image is kept."""
        return self.home / "images" / digest[:2] / digest

    def overlay(self, digest: str, models: str) -> Path:
        """Where the picture of an image's findings under a model version is kept."""
        return self.home / "overlays" / digest[:2] / f"{digest}.{models}.jpg"

    def free_mb(self) -> int:
        """The space left on the store's disk."""
        return shutil.disk_usage(self.spool).free // 2**20

    def lack_of_space(self) -> str | None:
        """Says so if the reserve is reached. It leaves the database room for the results of what is already here."""
        full = self.free_mb() < self.minimum_free_mb
        return f"the image store has less than {self.minimum_free_mb} MB free" if full else None

    def begin(self, meta: Bytes, syntax: str) -> Draft:
        """A new file, with its meta information and no body yet."""
        if problem := self.lack_of_space():
            raise RefusedError(problem)
        return Draft(self.spool, meta, syntax)

    def keep(self, draft: Draft) -> str:
        """On return the image is whole on the disk, under this digest."""
        path = self.image(draft.finish())
        path.parent.mkdir(mode=0o700, exist_ok=True)
        if path.parent not in self._durable_folders:
            flush_to_disk(path.parent.parent)
            self._durable_folders.add(path.parent)
        draft.path.replace(path)
        flush_to_disk(path.parent)
        return path.name

    def keep_overlay(self, digest: str, models: str, jpeg: bytes) -> None:
        """An overlay can be drawn again by reprocessing, so it is not worth a wait for the disk."""
        path = self.overlay(digest, models)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_bytes(jpeg)

    def delete(self, digest: str) -> None:
        """Deletes an image and its overlays."""
        pattern = self.overlay(digest, "*")
        for path in (*pattern.parent.glob(pattern.name), self.image(digest)):
            path.unlink(missing_ok=True)

    def sweep_spool(self) -> None:
        """Deletes the half-written files of a process that was killed. None of them was acknowledged."""
        for path in self.spool.iterdir():
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    path.unlink()


def unwritable(error: OSError) -> RefusedError:
    """Why an object is refused."""
    return RefusedError(f"the image store cannot be written: {error.strerror}")
