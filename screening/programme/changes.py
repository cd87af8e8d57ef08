"""Where a film differs from its prior.

For a stored film that is worked out whenever it is shown: a prior can come late, or into doubt.
"""

import logging
from dataclasses import dataclass
from datetime import date

from screening.analysis.change import ChangedRegion, changed_regions
from screening.analysis.overlay import decoded, draw_changes, encoded
from screening.analysis.screener import Screening
from screening.analysis.sketch import Sketch
from screening.errors import UnreadableError
from screening.rules.change import Grading, risen_zones, worsening
from screening.store import history
from screening.store.database import Database
from screening.store.files import FileStore
from screening.store.history import GradedFilm

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Changes:
    """The regions that have changed since the prior film's day. There may be none."""

    prior_day: date
    regions: tuple[ChangedRegion, ...]
    extent_mm: tuple[float, float]


@dataclass(frozen=True)
class Difference:
    """What got worse, in words, and the changed regions, or None for films out of register."""

    progression: str | None = None
    changes: tuple[ChangedRegion, ...] | None = None

    @property
    def in_words(self) -> str:
        """Any progression, and the kinds of change that are marked."""
        if self.changes is None:
            marked = "the films could not be laid over each other"
        else:
            kinds = ", ".join(dict.fromkeys(region.change for region in self.changes))
            marked = f"marked as {kinds}" if kinds else "no change marked"
        return f"progression ({self.progression}), {marked}" if self.progression else marked


def difference(prior: Screening, later: Screening) -> Difference:
    """Compares two films that one model version has just been given."""
    was = prior.findings.pneumoconiosis
    now = later.findings.pneumoconiosis
    if not (was and now and prior.chest and later.chest):
        return Difference()
    before = Grading.of(was)
    after = Grading.of(now)
    progression = worsening(before, after)
    if prior.chest.shape_fault or later.chest.shape_fault:
        return Difference(progression)
    sketches = Sketch.of(prior.chest), Sketch.of(later.chest)
    return Difference(progression, changed_regions(*sketches, risen_zones(before, after)))


def changes_since_prior(database: Database, files: FileStore, digest: str) -> Changes | None:
    """The changes in the film with this digest, or None if it has no prior to be laid over it."""
    with database.transaction() as connection:
        pair = history.with_prior(connection, digest)
    if pair is None:
        return None
    prior, later = pair
    before = _sketch(files, prior)
    after = _sketch(files, later)
    if before is None or after is None:
        return None
    # Two model versions may grade one film differently, but they see the same pixels.
    zones = risen_zones(prior.grading, later.grading) if prior.models == later.models else []
    regions = changed_regions(before, after, zones)
    return None if regions is None else Changes(prior.taken_on, regions, after.extent_mm)


def overlay_with_changes(
    database: Database, files: FileStore, digest: str, models: str
) -> bytes | None:
    """A film's overlay as a JPEG, with the changes since its prior, or None if it has none."""
    try:
        jpeg = files.overlay(digest, models).read_bytes()
    except FileNotFoundError:
        return None
    changes = changes_since_prior(database, files, digest)
    picture = decoded(jpeg) if changes else None
    if changes is None or picture is None:
        return jpeg
    draw_changes(picture, changes.regions, changes.extent_mm, str(changes.prior_day))
    return encoded(picture, ".jpg")


def _sketch(files: FileStore, film: GradedFilm) -> Sketch | None:
    """The film's sketch. A film has none once its pixels are deleted, or if a release made none."""
    try:
        return Sketch.decoded(files.sketch(film.digest, film.models).read_bytes())
    except FileNotFoundError:
        return None
    except UnreadableError as error:
        log.error("not compared", extra={"reason": str(error)})
        return None
