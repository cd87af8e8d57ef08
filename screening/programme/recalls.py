"""The list of whom to call back, and why."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

from sqlalchemy import Connection

from screening.programme.followup import progress_of_others, progress_of_workers
from screening.rules.exposure import Period, dust_names, dust_years, months_between_films
from screening.rules.followup import Progress
from screening.rules.identity import Worker
from screening.rules.recalls import Call, RecallKind, Visit, next_film, retake
from screening.rules.verdict import readers_progression
from screening.settings import Settings
from screening.store import followups, outcomes, roster, studies
from screening.store.studies import Study
from screening.text import person_name


@dataclass(frozen=True)
class Recall:
    """One row of the list. A worker can have two: a referral, and the next film.

    A referral says what is still `owed`, and for how many days its notification is overdue.
    """

    kind: RecallKind
    worker_id: str
    name: str
    employer: str | None
    dust: str
    dust_years: float | None
    last_film: date | None
    due: date | None
    reason: str
    owed: str = ""
    days_overdue: int | None = None


def recalls(
    connection: Connection, settings: Settings, on: date, within_days: int, employers: Sequence[str]
) -> list[Recall]:
    """The recalls as of a day, the most pressing first; for some employers, or else for everyone.

    People who are not on the roster are never due, but are referred and retaken like anyone.
    """
    visits = outcomes.visits(connection)
    workers = roster.everyone(connection)
    others = visits.of_others
    if employers:
        workers = [worker for worker in workers if worker.employer in employers]
        others = []
    events = followups.of_everyone(connection)
    of_workers = progress_of_workers(connection, workers, visits.by_worker, events)
    periods = roster.periods(connection)
    found: list[Recall] = []
    for worker in workers:
        own = of_workers[worker.id]
        found += recalls_of_worker(
            worker, periods[worker.id], own, settings.recall_months, on, within_days
        )
    of_others = progress_of_others(connection, others, events)
    called = [own for own in of_others if any(_calls_from_films(own))]
    last_studies = studies.with_ids(connection, [own.visits[-1].study_id for own in called])
    for own in called:
        found += recalls_of_unlisted(own, last_studies[own.visits[-1].study_id], on)
    return sorted(found, key=_place)


def recalls_of_worker(
    worker: Worker,
    periods: Sequence[Period],
    own: Progress,
    recall_months: Mapping[str, int],
    on: date,
    within_days: int,
) -> Iterator[Recall]:
    """One worker's recalls as of a day."""
    calls = list(_calls_from_films(own))
    if not (own.has_left or retake(own.visits)):
        months = own.months_between_films(months_between_films(periods, recall_months))
        calls += filter(None, [next_film(own.visits, months, on, within_days)])
    for call in calls:
        yield _with_what_is_owed(_of_worker(call, worker, periods, own.visits, on), own, on)


def recalls_of_unlisted(own: Progress, last_study: Study, on: date) -> Iterator[Recall]:
    """The recalls of someone who is not on the roster, as of a day."""
    for call in _calls_from_films(own):
        yield _with_what_is_owed(_of_unlisted(call, last_study), own, on)


def _calls_from_films(own: Progress) -> Iterator[Call]:
    if own.referrals:
        yield Call(RecallKind.REFERRAL, own.referrals[-1].visit.taken_on, _grounds(own))
    if not own.has_left:
        yield from filter(None, [retake(own.visits)])


def _with_what_is_owed(recall: Recall, own: Progress, on: date) -> Recall:
    if recall.kind != RecallKind.REFERRAL:
        return recall
    return replace(recall, owed=own.owed(on), days_overdue=own.days_overdue(on))


def _grounds(own: Progress) -> str:
    """Why a person is referred: the last referral, and any other disease that earlier ones name."""
    *older, last = own.referrals
    verdict = last.verdict
    before = (visit for visit in own.visits if visit.taken_on < last.visit.taken_on)
    earlier = [own.verdicts[visit.study_id] for visit in before]
    words = [verdict.conclusion]
    worse = readers_progression(earlier, verdict)
    if worse:
        words.append(f"progression: {worse}")
    if not verdict.is_signed:
        words.append("a further reading is due")
    for referral in older:
        other_disease = referral.verdict.other_disease_in_words
        if other_disease:
            words.append(f"film of {referral.visit.taken_on}: {other_disease}")
    if own.has_left:
        words.append("has left the programme")
    return "; ".join(filter(None, words))


def _of_worker(
    call: Call, worker: Worker, periods: Sequence[Period], own: Sequence[Visit], on: date
) -> Recall:
    return Recall(
        kind=call.kind,
        worker_id=worker.identity.patient_id,
        name=worker.identity.name,
        employer=worker.employer,
        dust=dust_names(periods),
        dust_years=dust_years(periods, on),
        last_film=own[-1].taken_on if own else None,
        due=call.due,
        reason=call.reason,
    )


def _of_unlisted(call: Call, study: Study) -> Recall:
    doubt = study.doubt or "not on the roster"
    return Recall(
        kind=call.kind,
        worker_id=study.shown_id,
        name=person_name(study.shown_name),
        employer=None,
        dust="",
        dust_years=None,
        last_film=study.taken_on,
        due=call.due,
        reason=f"{call.reason}; {doubt}",
    )


def _place(recall: Recall) -> tuple[int, date, str, str]:
    urgency = list(RecallKind).index(recall.kind)
    return urgency, recall.due or date.min, recall.employer or "", recall.worker_id
