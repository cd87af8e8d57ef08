"""Takes in a file that came as a stream, just as `ingest` takes one from the disk."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from screening.archive.discs import Fate, Taken, take_in
from screening.archive.intake import Intake
from screening.errors import ScreeningError
from screening.imaging.media import MediaFile, find_media
from screening.store import audit
from screening.store.files import unwritable

_PLAIN_SUFFIX = re.compile(r"(\.\w{1,64})?", re.ASCII)


def take_upload(intake: Intake, name: str, stream: IO[bytes], *, is_prior: bool) -> list[Taken]:
    """Says what became of the file or, if it is a zip, of each file in it.

    Its copy lies in the spool meanwhile, where one that a killed process leaves is swept away.
    """
    try:
        intake.files.check_writable()
        with tempfile.NamedTemporaryFile(dir=intake.files.spool, suffix=_suffix(name)) as copy:
            shutil.copyfileobj(stream, copy)
            copy.flush()
            return [
                _take(intake, file, shown, is_prior=is_prior)
                for file, shown in _files_in(Path(copy.name), name)
            ] or [Taken(name, Fate.SKIPPED, "the zip holds only hidden files")]
    except OSError as error:
        reason = str(unwritable(error))
    except ScreeningError as error:
        reason = str(error)
    intake.note_refusal(audit.local_user(), reason)
    return [Taken(name, Fate.REFUSED, reason)]


def _suffix(name: str) -> str:
    """The name's suffix, which tells a zip or a destroyed film. No more of it reaches the disk."""
    suffix = PurePosixPath(name).suffix
    return suffix if _PLAIN_SUFFIX.fullmatch(suffix) else ".unknown"


def _files_in(copy: Path, name: str) -> Iterator[tuple[MediaFile, str]]:
    """Each file of the upload, with the name by which its sender knows it."""
    for file in find_media([copy]):
        yield file, name + str(file.path).removeprefix(str(copy))


def _take(intake: Intake, file: MediaFile, shown: str, *, is_prior: bool) -> Taken:
    """A fault of the store refuses this file alone, so that every file gets its own answer."""
    try:
        return take_in(intake, file, is_prior=is_prior, name=shown)
    except ScreeningError as error:
        return Taken(shown, Fate.REFUSED, str(error))
