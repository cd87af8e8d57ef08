"""Takes in the files of a folder, a disc or a zip."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from screening.archive.arrival import Arrival
from screening.archive.intake import Intake, Receipt, Source
from screening.errors import RefusedError, UnreadableError, UnsuitableError
from screening.imaging.media import MediaFile
from screening.imaging.signatures import UNKNOWN_FORMAT
from screening.store import audit, jobs
from screening.store.history import Fetched
from screening.text import clean

_LONGEST_ORIGIN = 255


class Fate(StrEnum):
    """What became of a file. A skipped one is surely no film, but a refused one may be."""

    STORED = Receipt.STORED
    DUPLICATE = Receipt.DUPLICATE
    SKIPPED = "skipped"
    REFUSED = "refused"


@dataclass(frozen=True)
class Taken:
    """A file's name and fate, with the reason if it was not kept."""

    name: str
    fate: Fate
    reason: str = ""


def take_in(intake: Intake, file: MediaFile, *, is_prior: bool, name: str = "") -> Taken:
    """Offers one file to `accept_file`. Only a fault of the store is raised."""
    shown = clean(name or str(file.path))
    try:
        return Taken(shown, Fate(accept_file(intake, file, is_prior=is_prior, name=name)))
    except UnsuitableError as error:
        return Taken(shown, Fate.SKIPPED, str(error))
    except UnreadableError as error:
        return Taken(shown, Fate.REFUSED, str(error))


def accept_file(
    intake: Intake, file: MediaFile | Path, *, is_prior: bool = False, name: str = ""
) -> Receipt:
    """Keeps one file, and queues it. Raises `UnsuitableError` for one that is surely no film.

    A file that is named like a film but cannot be parsed may be a destroyed one. It is kept, so
    that it shows on the worklist as failed. `name` is recorded as its origin, in place of its path.
    """
    if isinstance(file, Path):
        file = MediaFile.on_disk(file)
    if file.skipped:
        raise UnsuitableError(file.skipped)
    actor = audit.local_user()
    try:
        content = file.read()
        if not file.may_be_film:
            raise UnsuitableError(UNKNOWN_FORMAT)
        origin = (name or str(file.path.absolute()))[-_LONGEST_ORIGIN:]
        fetched = Fetched.PRIOR if is_prior else None
        source = Source(actor, origin, jobs.Lane.BACKFILL, fetched=fetched)
        return intake.accept(Arrival.of_file(content), source)
    except (UnreadableError, RefusedError) as error:
        intake.note_refusal(actor, str(error))
        raise
