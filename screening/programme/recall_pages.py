"""The recalls of one kind, a page at a time, without working out everyone's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

from sqlalchemy import Connection

from screening.dates import months_after
from screening.programme.followup import progress_of_others, progress_of_workers
from screening.programme.recalls import Recall, recalls_of_unlisted, recalls_of_worker
from screening.rules.dusts import ANY_OTHER, recall_interval
from screening.rules.followup import MONTHS_AFTER_REFERRAL
from screening.rules.identity import Identity
from screening.rules.recalls import DUE_WITHIN_DAYS, RecallKind
from screening.settings import Settings
from screening.store import followups, outcomes, recalls, roster, studies
from screening.store.recalls import Candidate, LastFilmBetween, Stretch

_DAY = timedelta(days=1)


@dataclass(frozen=True)
class PagedRecall:
    """A recall, with how to reach the person. One who is no worker has their last `study_id`."""

    recall: Recall
    worker_id: int | None
    study_id: int | None = None
    phone: str = ""


@dataclass(frozen=True)
class RecallPage:
    """Some recalls, and the `start` of the next page, which is None after the last."""

    rows: list[PagedRecall]
    next_start: int | None


def recall_page(
    connection: Connection, settings: Settings, kind: RecallKind, on: date, stretch: Stretch
) -> RecallPage:
    """A page of the recalls of one kind, in the order that the store gives their people."""
    rows: list[PagedRecall] = []
    while True:
        with_one_more = replace(stretch, size=stretch.size + 1)
        found = _candidates(connection, settings, kind, on, with_one_more)
        of_all_kinds = _recalls(connection, settings, on, found[: stretch.size])
        rows += [each for each in of_all_kinds if each.recall.kind == kind]
        if len(found) <= stretch.size:
            return RecallPage(rows, None)
        stretch = replace(stretch, start=stretch.start + stretch.size)
        if rows:
            return RecallPage(rows, stretch.start)


def _candidates(
    connection: Connection, settings: Settings, kind: RecallKind, on: date, stretch: Stretch
) -> list[Candidate]:
    if kind == RecallKind.REFERRAL:
        return recalls.referred(connection, stretch)
    if kind == RecallKind.RETAKE:
        return recalls.to_retake(connection, stretch)
    if kind == RecallKind.NEVER_EXAMINED:
        return recalls.never_examined(connection, stretch)
    by_dust: dict[str | None, int] = {None: settings.recall_months[ANY_OTHER]}
    for dust in roster.dusts(connection):
        by_dust[dust] = recall_interval(dust, settings.recall_months)
    intervals = {*by_dust.values(), MONTHS_AFTER_REFERRAL}
    windows = {months: _window(kind, on, months) for months in intervals}
    return recalls.with_last_film(connection, stretch, by_dust, windows, MONTHS_AFTER_REFERRAL)


def _window(kind: RecallKind, on: date, months: int) -> LastFilmBetween:
    """When the last film was taken of a worker with this interval who is overdue, or due."""
    last_overdue = _last_film_due_by(on - _DAY, months)
    if kind == RecallKind.OVERDUE:
        return LastFilmBetween(date.min, last_overdue)
    last_due = _last_film_due_by(on + timedelta(days=DUE_WITHIN_DAYS), months)
    return LastFilmBetween(last_overdue + _DAY, last_due)


def _last_film_due_by(day: date, months: int) -> date:
    """The last day of a film whose successor is due by a day. Months differ in length."""
    taken_on = months_after(day, -months)
    while months_after(taken_on + _DAY, months) <= day:
        taken_on += _DAY
    return taken_on


def _recalls(
    connection: Connection, settings: Settings, on: date, candidates: Sequence[Candidate]
) -> Iterator[PagedRecall]:
    """These people's recalls of every kind, in the people's order."""
    worker_ids = [each.worker_id for each in candidates if each.worker_id]
    unlisted = [each for each in candidates if not each.worker_id]
    people = [each.person for each in unlisted if each.person]
    lone_studies = [each.study_id for each in unlisted if each.study_id]
    visits = outcomes.visits_of_some(connection, worker_ids, people, lone_studies)
    workers = roster.with_ids(connection, worker_ids)
    identities = [*(each.identity for each in workers.values()), *map(Identity.of_person, people)]
    events = followups.under_ids(connection, [each.patient_id for each in identities])
    of_workers = progress_of_workers(connection, list(workers.values()), visits.by_worker, events)
    of_others = {
        own.visits[-1].person or own.visits[-1].study_id: own
        for own in progress_of_others(connection, visits.of_others, events)
    }
    last_studies = studies.with_ids(connection, [own[-1].study_id for own in visits.of_others])
    periods = roster.periods(connection, worker_ids)
    details = roster.details_of(connection, worker_ids)
    for each in candidates:
        if each.worker_id:
            worker = workers[each.worker_id]
            own = of_workers[worker.id]
            found = recalls_of_worker(
                worker, periods[worker.id], own, settings.recall_months, on, DUE_WITHIN_DAYS
            )
            phone = details[worker.id].phone
            yield from (PagedRecall(recall, worker.id, phone=phone) for recall in found)
        else:
            own = of_others[each.person or each.study_id or 0]
            last = last_studies[own.visits[-1].study_id]
            found = recalls_of_unlisted(own, last, on)
            yield from (PagedRecall(recall, None, last.id) for recall in found)
