"""How the reading keeps up with the films, and what becomes of the referrals."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from statistics import median

from sqlalchemy import Connection

from screening.dates import months_after
from screening.rules.followup import Event
from screening.rules.priority import Priority, Rank
from screening.store import activity, followups
from screening.store.activity import Arrivals

WEEKS = 12
MONTHS = 12
MOST_READINGS = 3000
"""Turnaround is measured on the period's last readings, so that a large site's page is quick."""
_MOST_STUDIES_SHARE = 0.9
_STEPS = (Event.NOTIFIED, Event.REFERRED, Event.SEEN, Event.DIAGNOSED, Event.CLEARED)


@dataclass(frozen=True)
class Turnaround:
    """The days from arrival to the first reading: the median, and what nine in ten were within."""

    studies: int
    median_days: float
    most_days: float


@dataclass(frozen=True)
class Workload:
    """The last weeks and months. Each is named by its first day, and the present one comes last.

    `followed_up` counts the studies in `referrals` that each kind of event answers.
    """

    arrivals: dict[date, Arrivals]
    turnaround: dict[Priority, Turnaround]
    referrals: dict[date, int]
    followed_up: dict[Event, int]


def workload(connection: Connection, on: date) -> Workload:
    """The figures up to a day."""
    next_monday = on + timedelta(days=7 - on.weekday())
    mondays = [next_monday - timedelta(weeks=back) for back in range(WEEKS, -1, -1)]
    bounds = [_midnight(monday) for monday in mondays]
    months = [months_after(on.replace(day=1), -back) for back in reversed(range(MONTHS))]
    referred = activity.referred_studies(connection, months[0])
    by_month = Counter(day.replace(day=1) for day in referred.values())
    return Workload(
        arrivals=dict(zip(mondays[:-1], activity.arrivals(connection, bounds), strict=True)),
        turnaround=_turnaround(connection, bounds[0]),
        referrals={month: by_month[month] for month in months},
        followed_up=_followed_up(connection, set(referred), _midnight(months[0])),
    )


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time.min).astimezone()


def _turnaround(connection: Connection, since: datetime) -> dict[Priority, Turnaround]:
    """By the priority that the models had given the study when it was read."""
    by_rank = defaultdict(list)
    for each in activity.first_readings(connection, since, MOST_READINGS):
        by_rank[each.rank].append(max((each.read_at - each.received_at) / timedelta(days=1), 0))
    days = defaultdict[Priority, list[float]](list)
    for rank in sorted(by_rank):
        days[Rank(rank).priority] += by_rank[rank]
    return {priority: _summed_up(sorted(waits)) for priority, waits in days.items()}


def _summed_up(in_order: Sequence[float]) -> Turnaround:
    most = in_order[math.ceil(_MOST_STUDIES_SHARE * len(in_order)) - 1]
    return Turnaround(len(in_order), median(in_order), most)


def _followed_up(connection: Connection, study_ids: set[int], since: datetime) -> dict[Event, int]:
    answered = defaultdict[Event, set[int]](set)
    for each in followups.recorded_since(connection, since):
        answered[each.event].update(each.findings)
    return {step: len(answered[step] & study_ids) for step in _STEPS}
