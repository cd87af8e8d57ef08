"""Whom to call back: the referrals that are open, films to retake, and films that are due."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from enum import StrEnum

from screening.analysis.findings import Status
from screening.dates import months_after
from screening.rules.verdict import Outcome

DUE_WITHIN_DAYS = 60
"""How far ahead a film counts as due, unless a user says otherwise."""


class RecallKind(StrEnum):
    """Why a person is called back, the most pressing first."""

    REFERRAL = "referral"
    RETAKE = "retake"
    NEVER_EXAMINED = "never_examined"
    OVERDUE = "overdue"
    DUE = "due"


@dataclass(frozen=True, slots=True)
class Visit:
    """One of a person's studies, with as much of its verdict as recalls need."""

    study_id: int
    taken_on: date
    status: str
    is_signed: bool
    outcome: str | None
    person: str | None


@dataclass(frozen=True)
class Call:
    """One reason to call a person back, and the day from which it holds."""

    kind: RecallKind
    due: date | None
    reason: str


def open_referrals(visits: Sequence[Visit]) -> list[Visit]:
    """One person's referrals that no film of a later day, signed as clear, has ended.

    A person may have ended some of them: `followup.progress` leaves those out.
    """
    cleared = [visit for visit in visits if visit.is_signed and visit.outcome == Outcome.CLEAR]
    cleared_on = max((visit.taken_on for visit in cleared), default=date.min)
    referred = [visit for visit in visits if visit.outcome == Outcome.REFERRAL]
    return [visit for visit in referred if visit.taken_on >= cleared_on]


def retake(visits: Sequence[Visit]) -> Call | None:
    """The call for a new film, if none of the last day's is usable. `visits` are oldest first."""
    if not visits:
        return None
    last = visits[-1]
    if any(_is_usable(visit) for visit in visits if visit.taken_on == last.taken_on):
        return None
    if last.outcome == Outcome.RETAKE:
        return Call(RecallKind.RETAKE, last.taken_on, "a reader found the film unreadable")
    return Call(RecallKind.RETAKE, last.taken_on, "the film could not be screened, and is unread")


def next_film(visits: Sequence[Visit], months: int, today: date, within_days: int) -> Call | None:
    """The call for a worker's first or next film, if it is due within this many days."""
    if not visits:
        return Call(RecallKind.NEVER_EXAMINED, None, "no film is on record")
    due = months_after(visits[-1].taken_on, months)
    if due > today + timedelta(days=within_days):
        return None
    kind = RecallKind.OVERDUE if due < today else RecallKind.DUE
    return Call(kind, due, f"a film every {months} months")


def _is_usable(visit: Visit) -> bool:
    """Whether a film can be read. A reader's word on that outranks the models'."""
    if visit.outcome:
        return visit.outcome != Outcome.RETAKE
    return visit.status not in (Status.NOT_ASSESSED, Status.FAILED)
