"""Signs and withdraws readings, and says what each one changed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from sqlalchemy import Connection

from screening.errors import ScreeningError
from screening.programme.accounts import signing_name
from screening.programme.lookup import find_study
from screening.rules.amendments import Entry, laid_over, opinion_after
from screening.rules.exposure import has_asbestos
from screening.rules.readings import Opinion, SignedReading, by_reader, reader_key
from screening.rules.verdict import Outcome
from screening.sheets import forms
from screening.store import accounts, audit, outbox, readings, roster, studies, verdicts
from screening.store.readings import NewReading
from screening.store.studies import Study
from screening.text import users_words


class Effect(StrEnum):
    """What a submission did. A `superseded` one repeats an amended or a withdrawn reading."""

    ADDED = "added"
    AMENDED = "amended"
    UNCHANGED = "unchanged"
    SUPERSEDED = "superseded"


@dataclass(frozen=True)
class Submission:
    """What a reader hands in about one study, which is named as `find_study` takes it.

    `last_image_id` is the newest film that the reader knew of, if that may not be the study's.
    """

    study_name: str
    patient_id: str
    reader: str
    entry: Entry
    last_image_id: int | None = None


@dataclass(frozen=True)
class Signature:
    """What became of a submission, with the study as it now stands.

    `reader` is the name that it was signed under.
    `leaves_referral_open` says that an amendment shows no disease, and yet the referral goes on.
    """

    effect: Effect
    study: Study
    reader: str
    changes: Sequence[str] = ()
    ended_referral: bool = False
    leaves_referral_open: bool = False


def sign(
    connection: Connection,
    submission: Submission,
    *,
    from_sheet: bool = False,
    dry_run: bool = False,
    to_pacs: bool = False,
) -> Signature:
    """Stores a reading, or an amendment of the same reader's last one. A refusal stores nothing.

    With `from_sheet`, an old sheet that is imported again undoes no amendment or withdrawal.
    With `to_pacs`, the study's reading is queued for the PACS.
    """
    study = find_study(connection, submission.study_name, submission.patient_id)
    last_image_id = min(submission.last_image_id or study.last_image_id, study.last_image_id)
    everyones = by_reader(readings.of_studies(connection, [study.id])[study.id])
    earlier_readers = [each[-1].reader for each in everyones.values()]
    reader = signing_name(connection, submission.reader, earlier_readers)
    submission = replace(submission, reader=reader)
    own = everyones.get(reader_key(reader), [])
    earlier = own[-1].opinion if own else Opinion()
    if own and _repeats(submission.entry, last_image_id, own[-1]):
        return Signature(Effect.UNCHANGED, study, reader)
    if from_sheet and _was_signed_before(connection, study.id, submission, last_image_id, own):
        return Signature(Effect.SUPERSEDED, study, reader)

    asbestos = has_asbestos(roster.periods(connection, [study.worker_id])[study.worker_id])
    opinion = opinion_after(submission.entry, earlier, asbestos_exposed=asbestos)
    effect = Effect.AMENDED if own else Effect.ADDED
    changes = _changes(earlier, opinion) if own else []
    if dry_run:
        return Signature(effect, study, reader, changes)

    amends = own[-1].id if own else None
    new = NewReading(study.id, reader, opinion, last_image_id, study.rank, amends)
    reading_id = readings.add(connection, new)
    if own and opinion.gives_reason_to_amend(earlier):
        verdicts.forget_exposure(connection, study.id)
    after, ended_referral = _judge_again(connection, study, reading_id, to_pacs=to_pacs)
    is_referral = after.outcome == Outcome.REFERRAL
    amends_to_clear = bool(own) and not opinion.shows_disease(asbestos_exposed=asbestos)
    leaves_referral_open = is_referral and amends_to_clear
    return Signature(effect, after, reader, changes, ended_referral, leaves_referral_open)


def withdraw(
    connection: Connection, study: Study, reader: str, reason: str, *, to_pacs: bool = False
) -> tuple[Study, bool]:
    """Withdraws all that a reader has signed on a study, amendments too.

    It gives the study as it now stands, and whether this ended its referral.
    """
    reason = users_words(reason, "the reason")
    if not reason:
        raise ScreeningError("a withdrawal needs its reason, in --reason")
    in_force = readings.of_studies(connection, [study.id])[study.id]
    everyones = by_reader(in_force)
    account = accounts.named(connection, reader)
    if account:
        own = [each for each in in_force if account.is_named(each.reader)]
    else:
        own = everyones.get(reader_key(reader), [])
    if not own:
        others = ", ".join(each[-1].reader for each in everyones.values()) or "no one"
        raise ScreeningError(f"{reader!r} has no reading of this study. It is read by {others}")
    for reading in own:
        readings.withdraw(connection, study.id, reading.id, reason)
    return _judge_again(connection, study, own[-1].id, to_pacs=to_pacs)


def _judge_again(
    connection: Connection, before: Study, reading_id: int, *, to_pacs: bool
) -> tuple[Study, bool]:
    """The study after a reading was stored or withdrawn, and whether its referral has ended."""
    verdicts.refresh(connection, [before.id])
    if to_pacs:
        outbox.add_readings(connection, [before.id])
    after = studies.with_ids(connection, [before.id])[before.id]
    ended_referral = before.outcome == Outcome.REFERRAL and after.outcome != Outcome.REFERRAL
    if ended_referral:
        actor = audit.local_user()
        audit.record(connection, actor, "referral_ended", study=before.id, reading=reading_id)
    return after, ended_referral


def _was_signed_before(
    connection: Connection,
    study_id: int,
    submission: Submission,
    last_image_id: int,
    own: Sequence[SignedReading],
) -> bool:
    """Whether a submission repeats one of its reader's amended or withdrawn readings."""
    withdrawn = (each.reading for each in readings.withdrawn_from(connection, [study_id])[study_id])
    taken_back = by_reader(withdrawn).get(reader_key(submission.reader), [])
    return any(_repeats(submission.entry, last_image_id, each) for each in (*own, *taken_back))


def opinion_as_cells(opinion: Opinion) -> dict[str, str]:
    """An opinion by the columns of a reader's sheet."""
    grades = forms.whole_as_cells(opinion.classification)
    return {**grades, "finding": opinion.finding, "note": opinion.note}


def _repeats(entry: Entry, last_image_id: int, reading: SignedReading) -> bool:
    same_films = last_image_id == reading.last_image_id
    return same_films and laid_over(entry, reading.opinion) == reading.opinion


def _changes(earlier: Opinion, later: Opinion) -> list[str]:
    """Each part that differs, such as `profusion 1/1 to 2/2`."""
    before = opinion_as_cells(earlier)
    changes = []
    for column, cell in opinion_as_cells(later).items():
        if cell == before[column]:
            continue
        if column == "note":
            changes.append("a new note" if cell else "the note removed")
        else:
            name = f"zone {column.upper()}" if column in forms.ZONE_COLUMNS else column
            changes.append(f"{name} {before[column] or 'none'} to {cell or 'none'}")
    return changes
