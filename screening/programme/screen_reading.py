"""Signs what a reader has entered beside the film, and says beforehand what it would come to."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from screening.errors import ScreeningError
from screening.programme import signing
from screening.programme.reading_sheets import read_submission
from screening.programme.sessions import SignedIn
from screening.programme.signing import Effect, Signature, Submission
from screening.programme.viewing import StudyView, Version
from screening.rules.amendments import Entry, ReadingError, laid_over, opinion_after
from screening.rules.readings import Opinion
from screening.sheets.forms import ZONE_COLUMNS
from screening.sheets.rows import Row
from screening.sheets.ticks import PLEURA_SITES
from screening.standards.classification import Classification
from screening.standards.contradictions import Fault
from screening.standards.gbz70 import Stage
from screening.standards.reading import Profusion
from screening.store import audit, drafts, films, holds, studies
from screening.store.holds import HoldKind

Cells = Mapping[str, str]
"""A reading by the columns of a reader's sheet."""
_NORMAL = {"profusion": Profusion.P0_0, "stage": Stage.NONE}
_SAYS_NOTHING_OF_DISEASE = ("quality", "defects", "note", "reading_type")
_FAULTS_OF_CELLS = {
    "largest_mm": Fault.BAD_AXES,
    **dict.fromkeys(PLEURA_SITES, Fault.BAD_PLEURA),
    **dict.fromkeys(ZONE_COLUMNS, Fault.BAD_SPREAD),
}


class StudyChangedError(ScreeningError):
    """The study is no longer as its reader saw it. `parts` name fields of a `Version`."""

    def __init__(self, parts: Sequence[str]) -> None:
        super().__init__(f"the study changed while it was open: {', '.join(parts)}")
        self.parts = parts


class NotDisplayedError(ScreeningError):
    """A film of the study has not been on the reader's screen."""


class NotNormalError(ScreeningError):
    """A film was to be signed as normal, with a form that says otherwise."""


@dataclass(frozen=True)
class Sight:
    """What a reader had before them. A film that cannot be shown here may be read `elsewhere`."""

    version: Version
    displayed: Collection[int]
    elsewhere: bool = False


@dataclass(frozen=True)
class Preview:
    """What a form comes to as it stands.

    `refusal` says why it could not be signed.
    `needs_reason` says that it takes back a disease, which ends no referral without a new note.
    """

    grades: Classification | None = None
    clause: str | None = None
    refers: bool = False
    needs_reason: bool = False
    refusal: ReadingError | None = None


def preview(view: StudyView, reader: SignedIn, cells: Cells) -> Preview:
    """The stage, the clause and the outcome of one reader's form, by the rules that sign it."""
    asbestos = view.subject.has_asbestos
    earlier = view.own.reading.opinion if view.own else Opinion()
    try:
        entry = _entry(reader, cells)
    except ReadingError as error:
        return Preview(refusal=error)
    opinion = laid_over(entry, earlier)
    given = opinion.classification
    grades = given.completed(asbestos_exposed=asbestos)
    staging = given.staging_of_signs(asbestos_exposed=asbestos)
    refers = opinion.shows_disease(asbestos_exposed=asbestos)
    takes_back = not refers and earlier.shows_disease(asbestos_exposed=asbestos)
    found = Preview(
        grades=grades,
        clause=staging.rule if staging.stage == grades.stage else None,
        refers=refers,
        needs_reason=takes_back and not opinion.gives_reason_to_amend(earlier),
    )
    try:
        opinion_after(entry, earlier, asbestos_exposed=asbestos)
    except ReadingError as error:
        return replace(found, refusal=error)
    return found


def as_normal(cells: Cells) -> Cells:
    """The reading of a normal film, with the quality and the note that were entered."""
    entered = {column: cell for column, cell in cells.items() if cell}
    for column, cell in entered.items():
        if column not in _SAYS_NOTHING_OF_DISEASE and cell != _NORMAL.get(column):
            raise NotNormalError(f"the form is not that of a normal film: it has {column}")
    best_quality = {} if "defects" in entered else {"quality": "1"}
    return {**best_quality, **entered, "profusion": Profusion.P0_0}


def sign(
    connection: Connection,
    view: StudyView,
    reader: SignedIn,
    cells: Cells,
    sight: Sight,
    *,
    to_pacs: bool,
) -> Signature:
    """Signs a form, in the `writing` transaction that `view` was made in.

    The form is the reader's whole opinion. Sent twice, it is signed once.
    """
    digest = films.of_study(connection, view.id)[0].digest
    submission = Submission(digest, "", reader.account.name, _entry(reader, cells))
    signature = signing.sign(connection, submission, dry_run=True)
    if signature.effect != Effect.UNCHANGED:
        _check_sight(connection, view, submission, sight)
        signature = signing.sign(connection, submission, to_pacs=to_pacs)
    drafts.discard(connection, reader.account.id, view.id)
    holds.release(connection, reader.account.id, HoldKind.OPEN, view.id)
    return signature


def withdraw(
    connection: Connection, view: StudyView, reader: SignedIn, reason: str, *, to_pacs: bool
) -> None:
    """Takes back the reader's own reading."""
    study = studies.with_ids(connection, [view.id])[view.id]
    signing.withdraw(connection, study, reader.account.name, reason, to_pacs=to_pacs)
    drafts.discard(connection, reader.account.id, view.id)


def _check_sight(
    connection: Connection, view: StudyView, submission: Submission, sight: Sight
) -> None:
    changed = view.version.changed_since(sight.version)
    if changed:
        raise StudyChangedError(changed)
    unseen = [film.id for film in view.films if film.id not in sight.displayed]
    if not unseen:
        return
    if not (sight.elsewhere or submission.entry.given.classification.is_unreadable):
        raise NotDisplayedError("a film of the study has not been displayed")
    audit.record(connection, audit.local_user(), "signed_undisplayed", study=view.id, images=unseen)


def _entry(reader: SignedIn, cells: Cells) -> Entry:
    """The whole of an opinion. A cell that cannot be read is named in the error."""
    name = reader.account.name
    for column, cell in cells.items():
        try:
            if cell:
                read_submission(Row("", {column: cell}), name)
        except ScreeningError as error:
            fault = _FAULTS_OF_CELLS.get(column, Fault.BAD_VALUE)
            raise ReadingError(str(error), fault, column) from error
    return read_submission(Row("", dict(cells)), name, replace=True).entry
