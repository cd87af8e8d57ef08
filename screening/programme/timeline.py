"""All that has happened to one person, in the order of time."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from sqlalchemy import Connection

from screening.programme.examinations import Examination, examinations, periods_and_studies
from screening.programme.followup import progress_of
from screening.programme.lookup import Person
from screening.rules.exposure import Period, dust_years, months_between_films
from screening.rules.followup import FollowUp, Progress
from screening.rules.identity import Details
from screening.settings import Settings
from screening.store import followups, roster, studies, verdicts
from screening.store.studies import Study
from screening.store.worklist import Clock


@dataclass(frozen=True)
class Film:
    """A study, and what the readers and the models made of it."""

    study: Study
    examination: Examination


@dataclass(frozen=True)
class Moment:
    """One entry of a timeline: a film, a follow-up event, or the start of a period of exposure."""

    day: date | None
    film: Film | None = None
    event: FollowUp | None = None
    period: Period | None = None


@dataclass(frozen=True)
class Timeline:
    """A person, where they stand, and their `moments` from the newest back.

    `needs_recheck` says that the models have flagged a film since it was read as clear.
    """

    person: Person
    details: Details
    dust_years: float | None
    progress: Progress
    next_film: date | None
    studies_in_doubt: int
    needs_recheck: bool
    moments: Sequence[Moment]


def timeline(connection: Connection, person: Person, settings: Settings, clock: Clock) -> Timeline:
    """The timeline of a worker, or of someone who is not on the roster and so is never due."""
    periods, own = periods_and_studies(connection, person)
    films = map(Film, own, examinations(connection, own, periods, clock))
    events = followups.of_person(connection, person.identity, person.worker_id)
    moments = [
        *(Moment(period.started_on, period=period) for period in periods),
        *(Moment(film.study.taken_on, film=film) for film in films),
        *(Moment(event.happened_on, event=event) for event in events),
    ]
    moments.sort(key=lambda moment: moment.day or date.min)
    progress = progress_of(connection, person.worker_id, person.identity)
    months = months_between_films(periods, settings.recall_months)
    found = verdicts.of_studies(connection, [study.id for study in own])
    return Timeline(
        person=person,
        details=roster.details(connection, person.worker_id) if person.worker_id else Details(),
        dust_years=dust_years(periods, clock.now.astimezone().date()),
        progress=progress,
        next_film=progress.next_film_due(months) if person.worker_id else None,
        studies_in_doubt=studies.count_conflicts(connection, person.identity),
        needs_recheck=any(verdict.recheck for verdict in found.values()),
        moments=moments[::-1],
    )
