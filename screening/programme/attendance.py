"""Who of an employer's workers was examined, and who is due when.

Nothing here looks at a reading, a result or a follow-up. A referral brings a worker's next film
forward, so the date in the recalls would tell the employer of it. This list has the routine date.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from enum import StrEnum

from sqlalchemy import Connection

from screening.dates import months_after
from screening.programme.lookup import find_employers
from screening.rules.exposure import months_between_films
from screening.rules.recalls import DUE_WITHIN_DAYS
from screening.store import attendance, roster

_DUE_SOON = timedelta(days=DUE_WITHIN_DAYS)


class AttendanceState(StrEnum):
    """Where a worker stands with the routine films."""

    NEVER_EXAMINED = "never_examined"
    OVERDUE = "overdue"
    DUE = "due"
    UP_TO_DATE = "up_to_date"


@dataclass(frozen=True)
class Attendee:
    """All that an employer learns of one worker."""

    worker_id: str
    name: str
    last_film: date | None
    next_film: date | None
    state: AttendanceState


@dataclass(frozen=True)
class AttendanceList:
    """An employer's present workers on a day, in the order of their IDs."""

    employer: str
    day: date
    attendees: list[Attendee]


def attendance_list(
    connection: Connection, employer: str, day: date, recall_months: Mapping[str, int]
) -> AttendanceList:
    """The list as of a day. Films of a later day do not count."""
    spellings = find_employers(connection, employer)
    staff = roster.of_employers(connection, spellings)
    last_films = attendance.last_films(connection, spellings, day)
    periods = roster.periods(connection, [worker.id for worker in staff])
    attendees = []
    for worker in sorted(staff, key=lambda each: (each.identity.patient_id, each.id)):
        last_film = last_films.get(worker.id)
        months = months_between_films(periods[worker.id], recall_months)
        due = months_after(last_film, months) if last_film else None
        who = worker.identity
        attendees.append(Attendee(who.patient_id, who.name, last_film, due, _state(due, day)))
    return AttendanceList(spellings[0], day, attendees)


def _state(due: date | None, day: date) -> AttendanceState:
    if due is None:
        return AttendanceState.NEVER_EXAMINED
    if due < day:
        return AttendanceState.OVERDUE
    return AttendanceState.DUE if due - day <= _DUE_SOON else AttendanceState.UP_TO_DATE
