"""A study as one reader may see it. What a blind reader may not know is never put into it."""

import hashlib
from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields
from datetime import date

from sqlalchemy import Connection

from screening.analysis.findings import Status
from screening.analysis.lungs import ESTIMATED
from screening.imaging.presentation import Screened
from screening.programme.sessions import SignedIn
from screening.rules import overdue
from screening.rules.exposure import dust_names, dust_years, has_asbestos
from screening.rules.priority import Priority, Rank
from screening.rules.verdict import Assessment, Outcome, ReadingState, Verdict
from screening.store import films, roster, studies, verdicts, worklist
from screening.store.films import StoredFilm
from screening.store.studies import Study
from screening.store.worklist import Clock

_DIGEST_BYTES = 4
_QUARANTINED = "quarantined:"
_DOUBTED_SPACING = "in doubt: its pixel spacing"


@dataclass(frozen=True)
class FilmEntry:
    """A film that can be put on the screen. Its `edition` changes when it is screened."""

    id: int
    edition: int
    taken_on: date


@dataclass(frozen=True)
class Briefing:
    """What the models and the other readers say of a study.

    `earlier` is the day and the conclusion of the person's last film that was read before it.
    While it waits for this reader as its second, `others` is empty and `is_withheld` is set.
    """

    priority: Priority
    reason: str
    leading_film_id: int | None
    state: ReadingState
    is_signed: bool
    outcome: Outcome | None
    others: Sequence[Assessment]
    is_withheld: bool
    earlier: tuple[date, str] | None


@dataclass(frozen=True)
class Version:
    """A digest of each thing that a reader should know to have changed before signing."""

    films: str = ""
    person: str = ""
    own_reading: str = ""
    findings: str = ""
    other_readings: str = ""

    def __str__(self) -> str:
        return ".".join(astuple(self))

    @classmethod
    def parse(cls, text: str) -> "Version":
        """Reads a version back. Any other text gives one that matches no study."""
        return cls(*text.split(".")[: len(fields(cls))])

    def changed_since(self, earlier: "Version") -> list[str]:
        """The names of the parts that differ. A part that the reader is not shown never does."""
        before = vars(earlier)
        return [name for name, digest in vars(self).items() if digest and digest != before[name]]


@dataclass(frozen=True)
class Subject:
    """Whose study it is, and what they have breathed."""

    patient_id: str
    name: str
    birth_date: date | None
    sex: str
    accession_number: str
    taken_on: date
    employer: str
    dusts: str
    dust_years: float | None
    has_asbestos: bool
    doubt: str | None


@dataclass(frozen=True)
class StudyView:
    """All that one reader is shown of a study. Whoever reads blind gets no `briefing`."""

    id: int
    subject: Subject
    films: Sequence[FilmEntry]
    priors: Sequence[FilmEntry]
    own: Assessment | None
    briefing: Briefing | None
    version: Version


def view_of(
    connection: Connection, reader: SignedIn, study_id: int, clock: Clock
) -> StudyView | None:
    """The study as this reader may see it, or None if there is no such study with a film."""
    study = studies.with_ids(connection, [study_id]).get(study_id)
    stored = films.of_study(connection, study_id)
    if study is None or not stored:
        return None
    verdict = verdicts.of_studies(connection, [study_id])[study_id]
    own = [each for each in verdict.current if reader.account.is_named(each.reading.reader)]
    others = [each for each in verdict.current if each not in own]
    subject = _subject(connection, study)
    parts = [
        [film.id for film in stored],
        (study.person, subject),
        [each.reading.id for each in own],
    ]
    briefing = None
    if not reader.is_blind:
        briefing = _briefing(connection, study, stored, verdict, others, clock)
        parts += [(study.rank, study.reason), [each.reading.id for each in others]]
    return StudyView(
        id=study_id,
        subject=subject,
        films=[_entry(film) for film in stored],
        priors=_priors(connection, study),
        own=max(own, key=lambda each: each.reading.id, default=None),
        briefing=briefing,
        version=Version(*map(_digest, parts)),
    )


def films_first_shown(connection: Connection, study_id: int) -> list[FilmEntry]:
    """A study's own films, and then the prior that is put beside them."""
    study = studies.with_ids(connection, [study_id])[study_id]
    own = [_entry(film) for film in films.of_study(connection, study_id) if not film.is_deleted]
    return own + _priors(connection, study)[:1]


def screened(film: StoredFilm) -> Screened | None:
    """What screening found out about a film's file, if it has been screened."""
    if film.findings is None or film.findings.status != Status.SCREENED:
        return None
    return Screened(film.findings.spacing, film.findings.corrections)


def is_quarantined(film: StoredFilm) -> bool:
    """Whether decoding the film has killed screening's workers, and so would kill the station."""
    return bool(film.findings and (film.findings.reason or "").startswith(_QUARANTINED))


def is_scale_estimated(found: Screened | None) -> bool:
    """Whether a film's spacing is a guess from the lungs' size, or one that screening doubts."""
    if found is None or found.spacing is None:
        return False
    is_doubted = any(words.startswith(_DOUBTED_SPACING) for words in found.corrections)
    return is_doubted or found.spacing.origin == ESTIMATED


def _entry(film: StoredFilm) -> FilmEntry:
    return FilmEntry(film.id, film.result_id or 0, film.taken_on)


def _priors(connection: Connection, study: Study) -> list[FilmEntry]:
    """The earlier films, the newest first. Those that are no screened frontal film come last."""
    earlier = sorted(films.before(connection, study), key=lambda film: screened(film) is None)
    return [_entry(film) for film in earlier]


def _subject(connection: Connection, study: Study) -> Subject:
    periods = roster.periods(connection, [study.worker_id])[study.worker_id]
    worker = roster.with_id(connection, study.worker_id) if study.worker_id else None
    listed = worker.identity if worker else study.identity
    return Subject(
        patient_id=study.shown_id,
        name=study.shown_name or (listed.name if worker else ""),
        birth_date=listed.birth_date or study.identity.birth_date,
        sex=study.sex,
        accession_number=study.accession_number,
        taken_on=study.taken_on,
        employer=worker.employer if worker else "",
        dusts=dust_names(periods),
        dust_years=dust_years(periods, study.taken_on),
        has_asbestos=has_asbestos(periods),
        doubt=study.doubt,
    )


def _briefing(
    connection: Connection,
    study: Study,
    stored: Sequence[StoredFilm],
    verdict: Verdict,
    others: Sequence[Assessment],
    clock: Clock,
) -> Briefing:
    [line] = worklist.lines(connection, [study.id], clock)
    is_second_reader = len(others) == len(verdict.current) == 1 and not verdict.is_signed
    return Briefing(
        priority=overdue.priority(Rank(study.rank), overdue=bool(line.is_overdue)),
        reason=study.reason,
        leading_film_id=next((film.id for film in stored if film.digest == line.digest), None),
        state=verdict.state,
        is_signed=verdict.is_signed,
        outcome=None if is_second_reader else verdict.outcome,
        others=[] if is_second_reader else others,
        is_withheld=is_second_reader,
        earlier=_earlier_conclusion(connection, study),
    )


def _earlier_conclusion(connection: Connection, study: Study) -> tuple[date, str] | None:
    history = studies.of_person(connection, study.person) if study.person else []
    for each in reversed(history):
        if each.conclusion and each.taken_on < study.taken_on:
            return each.taken_on, each.conclusion
    return None


def _digest(part: object) -> str:
    return hashlib.blake2s(repr(part).encode(), digest_size=_DIGEST_BYTES).hexdigest()
