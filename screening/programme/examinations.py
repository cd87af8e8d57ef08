"""One person's studies over time, as the models and the readers saw them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from sqlalchemy import Connection

from screening.programme.lookup import Person, find_person
from screening.rules import overdue
from screening.rules.exposure import Period, dust_years
from screening.rules.identity import Identity
from screening.rules.priority import Rank
from screening.rules.readings import in_words
from screening.rules.verdict import Verdict, readers_progression
from screening.store import followups, history, roster, studies, verdicts
from screening.store.studies import Study
from screening.store.worklist import Clock, overdue_among
from screening.text import person_name


@dataclass(frozen=True)
class Examination:
    """One study. `progression` compares the reading that stands with the last that stood before."""

    study_date: date
    accession_number: str
    dust_years: float | None
    reading: str | None
    outcome: str | None
    readers: str
    state: str
    progression: str | None
    other_findings: str
    priority: str
    suggested: str | None
    reason: str
    models: str | None
    study_instance_uid: str


def worker_history(
    connection: Connection, patient_id: str, issuer: str | None, clock: Clock
) -> tuple[list[str], list[Examination]]:
    """Lines that describe a person and their follow-up, and their studies from the oldest on.

    Someone who is not on the roster is found by the ID on their films.
    """
    person = find_person(connection, patient_id, issuer)
    who = person.identity
    periods, own = periods_and_studies(connection, person)
    if person.worker_id:
        about = _about(who, periods)
    else:
        about = [f"{person_name(who.name)}, ID {who.patient_id}, not on the roster"]
    for event in followups.of_person(connection, who, person.worker_id):
        told = f"{event.happened_on}: {event.event} ({event.done_by})"
        about.append(f"{told}: {event.note}" if event.note else told)
    about += filter(None, [films_in_doubt(connection, who)])
    return about, examinations(connection, own, periods, clock)


def periods_and_studies(connection: Connection, person: Person) -> tuple[list[Period], list[Study]]:
    """A person's periods of exposure, and their studies from the oldest on."""
    if person.worker_id is None:
        return [], studies.of_person(connection, person.identity.person or "")
    periods = roster.periods(connection, [person.worker_id])[person.worker_id]
    return periods, studies.of_worker(connection, person.worker_id)


def films_in_doubt(connection: Connection, who: Identity) -> str | None:
    """Says so if some studies that are in doubt may be this worker's."""
    doubted = studies.count_conflicts(connection, who)
    if not doubted:
        return None
    return f"{doubted} more may be this worker's: see `screening roster conflicts`."


def _about(who: Identity, periods: Sequence[Period]) -> list[str]:
    lines = [f"{who.name}, ID {who.patient_id}, born {who.birth_date or 'on an unknown day'}"]
    lines += map(str, sorted(periods, key=lambda period: period.started_on or date.min))
    return lines


def examinations(
    connection: Connection, own: Sequence[Study], periods: Sequence[Period], clock: Clock
) -> list[Examination]:
    """A row for each of one person's studies, which are given from the oldest on."""
    study_ids = [study.id for study in own]
    found = verdicts.of_studies(connection, study_ids)
    suggestions = history.suggestions(connection, study_ids)
    late = overdue_among(connection, study_ids, clock)
    rows = []
    earlier: list[Verdict] = []
    for study in own:
        verdict = found[study.id]
        suggestion = suggestions.get(study.id)
        suggested = suggestion.classification if suggestion else None
        rows.append(
            Examination(
                study_date=study.taken_on,
                accession_number=study.accession_number,
                dust_years=dust_years(periods, study.taken_on),
                reading=verdict.dust_in_words,
                outcome=verdict.outcome,
                readers=verdict.each_readers_words,
                state=verdict.state,
                progression=readers_progression(earlier, verdict),
                other_findings=verdict.other_disease_in_words,
                priority=overdue.priority(Rank(study.rank), overdue=study.id in late),
                suggested=in_words(suggested) if suggested else None,
                reason=study.reason,
                models=suggestion.models if suggestion else None,
                study_instance_uid=study.study_instance_uid,
            )
        )
        earlier.append(verdict)
    return rows
