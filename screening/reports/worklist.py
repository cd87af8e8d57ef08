"""The worklist's rows, in reading order."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from screening.analysis.findings import Findings
from screening.programme.lookup import find_employers
from screening.rules import overdue
from screening.rules.exposure import Period, dust_names, dust_years
from screening.rules.priority import Priority, Rank
from screening.rules.verdict import ReadingState, Verdict
from screening.settings import Settings
from screening.store import history, roster, verdicts, worklist
from screening.store.database import Database
from screening.store.files import FileStore
from screening.store.queries import chunks
from screening.store.studies import doubt_in_words
from screening.store.tables import now
from screening.store.worklist import Clock, Filter, Line

_PAGE = 1000
_BLIND = "to be read blind"
_WAITS_FOR: dict[str, str] = {
    ReadingState.DISPUTED: "the readers disagree: another must read",
    ReadingState.READ_ONCE: "a second reading is due",
}


@dataclass
class WorklistRow:
    """One study, with the findings of its leading image."""

    priority: Priority | None
    patient_id: str
    patient_name: str
    reason: str
    status: str
    accession_number: str
    study_date: str | None
    received_at: str
    days_waiting: int
    overdue: bool
    state: str | None
    outcome: str | None
    worker_id: str | None
    employer: str | None
    dust: str | None
    dust_years: float | None
    last_reading: str | None
    study_instance_uid: str
    sop_instance_uid: str
    origin: str
    digest: str
    last_image: int | None
    models: str | None
    findings: Findings | None


@dataclass(frozen=True)
class Picture:
    """An overlay, and the day that its film was taken."""

    jpeg: bytes
    day: str


class Worklist:
    """The studies that a filter chooses.

    Their order is fixed when the list is made. Rows are then fetched by the page, so that memory
    stays small.
    """

    def __init__(
        self, settings: Settings, database: Database, wanted: Filter, limit: int | None
    ) -> None:
        self.made_at = now()
        self.is_blind = wanted.blind_for is not None
        self._database = database
        self._files = FileStore(settings, database)
        self._clock = Clock(self.made_at, settings.overdue_days)
        with database.snapshot() as connection:
            named = wanted.employer
            employers = [] if named is None else find_employers(connection, named)
            chosen = worklist.choose(connection, wanted, employers, self._clock, limit)
            self._ids, self.total = chosen
            self.rechecks = worklist.count_rechecks(connection)

    def __len__(self) -> int:
        return len(self._ids)

    def __iter__(self) -> Iterator[WorklistRow]:
        for page in chunks(self._ids, _PAGE):
            with self._database.transaction() as connection:
                lines = worklist.lines(connection, page, self._clock)
                rows = rows_of(connection, lines, self._clock, is_blind=self.is_blind)
            yield from rows

    def pictures(self, row: WorklistRow) -> list[Picture]:
        """The overlay of the prior study, if there is one, and then the row's own."""
        # The other formats have no pictures, and so need not load OpenCV.
        from screening.programme.changes import overlay_with_changes

        own = overlay_with_changes(self._database, self._files, row.digest, row.models or "")
        if own is None:
            return []
        pictures = [Picture(own, row.study_date or row.received_at.partition("T")[0])]
        with self._database.transaction() as connection:
            prior = history.prior_film(connection, row.digest)
        if prior:
            with suppress(FileNotFoundError):
                jpeg = self._files.overlay(prior.digest, prior.models).read_bytes()
                pictures.insert(0, Picture(jpeg, str(prior.taken_on)))
        return pictures


def rows_of(
    connection: Connection, lines: Sequence[Line], clock: Clock, *, is_blind: bool
) -> list[WorklistRow]:
    """A row for each line. A blind one has nothing that the models or a reader have found."""
    periods = roster.periods(connection, {line.worker_id for line in lines})
    in_dispute = [line.id for line in lines if line.reading_state == ReadingState.DISPUTED]
    disputes = {} if is_blind else verdicts.of_studies(connection, in_dispute)
    rows = [_row(line, periods[line.worker_id], disputes.get(line.id), clock) for line in lines]
    return [_blinded(row) for row in rows] if is_blind else rows


def _row(
    line: Line, periods: Sequence[Period], dispute: Verdict | None, clock: Clock
) -> WorklistRow:
    is_overdue = bool(line.is_overdue)
    return WorklistRow(
        priority=overdue.priority(Rank(line.rank or Rank.UNSCREENED), overdue=is_overdue),
        patient_id=line.shown_id,
        patient_name=line.shown_name or line.roster_name or "",
        reason="; ".join(_reasons(line, dispute)),
        status=line.status,
        accession_number=line.accession_number,
        study_date=line.study_date.isoformat() if line.study_date else None,
        received_at=line.received_at.astimezone().isoformat(timespec="seconds"),
        days_waiting=max((clock.now - line.received_at).days, 0),
        overdue=is_overdue,
        state="signed" if line.signed else line.reading_state,
        outcome=line.outcome,
        worker_id=line.roster_id,
        employer=line.employer,
        dust=dust_names(periods) or None,
        dust_years=dust_years(periods, line.taken_on),
        last_reading=_last_reading(line),
        study_instance_uid=line.study_instance_uid,
        sop_instance_uid=line.sop_instance_uid,
        origin=line.origin,
        digest=line.digest,
        last_image=line.last_image_id,
        models=line.models,
        findings=line.findings,
    )


def _blinded(row: WorklistRow) -> WorklistRow:
    """The row without anything that the models or another reader have found."""
    return replace(
        row,
        priority=None,
        reason=_BLIND,
        status=_BLIND,
        overdue=False,
        state=None,
        outcome=None,
        last_reading=None,
        models=None,
        findings=None,
    )


def _reasons(line: Line, dispute: Verdict | None) -> Iterator[str]:
    yield line.reason
    if not line.signed and line.reading_state in _WAITS_FOR:
        yield _WAITS_FOR[line.reading_state]
    if dispute:
        yield dispute.each_readers_words
    if line.reading_state == ReadingState.UNREAD and (line.reading_id or line.outcome):
        yield "a film came after the reading"
    doubt = doubt_in_words(line.conflict, line.patient_id, line.shown_id)
    if doubt:
        yield doubt
    if line.is_overdue:
        yield "overdue"


def _last_reading(line: Line) -> str | None:
    if line.last_conclusion is None:
        return None
    source = filter(None, (f"film of {line.last_read_film_on}", line.last_reader))
    return f"{line.last_conclusion} ({', '.join(source)})"
