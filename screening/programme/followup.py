"""Records what became of a referral, and works out where each person stands."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import chain

from sqlalchemy import Connection

from screening.dates import today
from screening.errors import ScreeningError
from screening.programme.lookup import Person
from screening.rules.followup import ENDINGS, Event, FollowUp, Progress, findings_of, progress
from screening.rules.identity import Identity, Worker
from screening.rules.recalls import Visit, open_referrals
from screening.rules.verdict import Verdict
from screening.store import audit, followups, outcomes, roster, verdicts
from screening.text import person_name, users_words


@dataclass(frozen=True)
class FollowUpRow:
    """One event, as it is listed."""

    worker_id: str
    name: str
    event: Event
    date: date
    by: str
    note: str
    recorded_at: str


def record(
    connection: Connection, person: Person, event: Event, *, on: date, by: str, note: str
) -> tuple[Progress, Progress]:
    """Stores an event, and gives where the person stood before it and stands after it.

    The event answers the findings that are known now, on the films that were taken by its day.
    """
    by = users_words(by, "the name in --by")
    note = users_words(note, "the note")
    if not by:
        raise ScreeningError("say who did it, with --by")
    if on > today():
        raise ScreeningError(f"{on} is in the future: record an event once it has happened")
    if event in ENDINGS and not note:
        raise ScreeningError(f"`{event}` ends a referral, so give the reason in --note")
    before = progress_of(connection, person.worker_id, person.identity)
    findings = {
        visit.study_id: findings_of(before.verdicts[visit.study_id])
        for visit in open_referrals(before.visits)
        if visit.taken_on <= on
    }
    if event == Event.CLEARED and not findings:
        raise ScreeningError(f"{person.identity.patient_id} has no referral to clear on {on}")
    number = followups.add(
        connection,
        person.worker_id,
        person.identity,
        event=event,
        happened_on=on,
        done_by=by,
        note=note,
        findings=findings,
    )
    after = progress_of(connection, person.worker_id, person.identity)
    for study_id in sorted(before.referred_studies - after.referred_studies):
        actor = audit.local_user()
        audit.record(connection, actor, "referral_ended", study=study_id, followup=number)
    return before, after


def progress_of(connection: Connection, worker_id: int | None, identity: Identity) -> Progress:
    """Where one person stands."""
    visits = outcomes.visits_of(connection, worker_id, identity.person)
    events = followups.of_person(connection, identity, worker_id)
    return progress(visits, _verdicts_of_the_referred(connection, [visits]), events)


def progress_of_workers(
    connection: Connection,
    workers: Sequence[Worker],
    visits: Mapping[int, Sequence[Visit]],
    events: Sequence[FollowUp],
) -> dict[int, Progress]:
    """Where each of these workers stands, by their ids.

    `visits` are by those ids too. `events` are oldest first, and may include other people's.
    """
    found = _verdicts_of_the_referred(connection, [visits.get(each.id, ()) for each in workers])
    by_patient_id = defaultdict(list)
    for event in events:
        by_patient_id[event.patient_id].append(event)
    standing = {}
    for worker in workers:
        under_id = by_patient_id.get(worker.identity.patient_id, ())
        own = [each for each in under_id if each.is_of(worker.identity, worker.id)]
        standing[worker.id] = progress(visits.get(worker.id, ()), found, own)
    return standing


def progress_of_others(
    connection: Connection, people: Sequence[Sequence[Visit]], events: Sequence[FollowUp]
) -> list[Progress]:
    """Where each person who is not on the roster stands, from each one's visits."""
    found = _verdicts_of_the_referred(connection, people)
    by_person = defaultdict[str | None, list[FollowUp]](list)
    for event in events:
        by_person[Identity(event.patient_id, event.issuer, "", None).person].append(event)
    return [progress(own, found, by_person.get(own[-1].person, ())) for own in people]


def listed(connection: Connection, person: Person | None) -> list[FollowUpRow]:
    """One person's events, or else everyone's, oldest first."""
    names: dict[int | None, str]
    if person:
        events = followups.of_person(connection, person.identity, person.worker_id)
        names = dict.fromkeys((None, person.worker_id), person.identity.name)
    else:
        events = followups.of_everyone(connection)
        names = {worker.id: worker.identity.name for worker in roster.everyone(connection)}
    return [
        FollowUpRow(
            worker_id=each.patient_id,
            name=person_name(names.get(each.worker_id, "")),
            event=each.event,
            date=each.happened_on,
            by=each.done_by,
            note=each.note,
            recorded_at=each.at.astimezone().isoformat(timespec="seconds"),
        )
        for each in events
    ]


def _verdicts_of_the_referred(
    connection: Connection, people: Sequence[Sequence[Visit]]
) -> dict[int, Verdict]:
    """The verdict on every study of each person whose films ask for a referral."""
    referred = chain.from_iterable(own for own in people if open_referrals(own))
    read = [visit.study_id for visit in referred if visit.outcome]
    return defaultdict(Verdict, verdicts.of_studies(connection, read))
