"""What became of a referral, and what is still owed to the worker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from enum import StrEnum

from screening.dates import months_after
from screening.rules.accounts import Role
from screening.rules.identity import Identity
from screening.rules.recalls import Visit, open_referrals
from screening.rules.verdict import Verdict

DAYS_TO_NOTIFY = 30
MONTHS_AFTER_REFERRAL = 12


class Event(StrEnum):
    """Something that was done for a worker, or that the worker did."""

    NOTIFIED = "notified"
    REFERRED = "referred"
    SEEN = "seen"
    DIAGNOSED = "diagnosed"
    CLEARED = "cleared"
    LEFT = "left"
    REJOINED = "rejoined"


ENDINGS = (Event.DIAGNOSED, Event.CLEARED)
"""The events that end a referral. A later `referred` opens it again."""
WORKER_KNOWS = (Event.NOTIFIED, Event.SEEN, Event.DIAGNOSED)


def events_open_to(role: Role) -> list[Event]:
    """The events that an account may record. To end a referral is a physician's decision."""
    return [event for event in Event if event not in ENDINGS or role == Role.PHYSICIAN]


@dataclass(frozen=True)
class FollowUp:
    """A stored event. `worker_id` is None for a person who was not on the roster.

    `findings` holds what the event answers: the findings of each referred study, by its id, as
    they were known when the event was recorded.
    """

    id: int
    at: datetime
    worker_id: int | None
    patient_id: str
    issuer: str
    event: Event
    happened_on: date
    done_by: str
    note: str
    findings: Mapping[int, frozenset[str]]

    def is_of(self, identity: Identity, worker_id: int | None) -> bool:
        """Whether it is this person's. A worker keeps the events from before they were listed."""
        if self.worker_id and worker_id:
            return self.worker_id == worker_id
        lacks_issuer = worker_id is not None and not (self.issuer and identity.issuer)
        same_issuer = self.issuer == identity.issuer or lacks_issuer
        return self.patient_id == identity.patient_id and same_issuer


@dataclass(frozen=True)
class Referral:
    """A referred study, with the events that answer all of its findings, oldest first.

    `found_at` is when the first finding was signed that the worker has not been told of.
    """

    visit: Visit
    verdict: Verdict
    events: Sequence[Event]
    found_at: datetime

    @property
    def ending(self) -> Event | None:
        """The event that has ended it, or None while it is open."""
        turns = [event for event in self.events if event in (*ENDINGS, Event.REFERRED)]
        return turns[-1] if turns and turns[-1] in ENDINGS else None

    @property
    def notify_by(self) -> date | None:
        """The last day on which to tell the worker, or None once they know."""
        if any(event in WORKER_KNOWS for event in self.events):
            return None
        return self.found_at.astimezone().date() + timedelta(days=DAYS_TO_NOTIFY)

    @property
    def last_step(self) -> Event | None:
        """Whichever of `referred` and `seen` came last."""
        steps = [event for event in self.events if event in (Event.REFERRED, Event.SEEN)]
        return steps[-1] if steps else None


_NEXT_STEPS = {
    None: "a referral to a specialist",
    Event.REFERRED: "the specialist's examination",
    Event.SEEN: "a diagnosis or clearance",
}


@dataclass(frozen=True)
class Progress:
    """Where a person stands. `referrals` are the open ones, oldest first.

    `verdicts` has those of the person's studies if any film asks for a referral. `is_watched` says
    that a referral is open or has led to a diagnosis.
    """

    visits: Sequence[Visit]
    verdicts: Mapping[int, Verdict]
    referrals: Sequence[Referral]
    is_watched: bool
    has_left: bool

    @property
    def referred_studies(self) -> set[int]:
        """The ids of the studies whose referral is open."""
        return {referral.visit.study_id for referral in self.referrals}

    @property
    def open_findings(self) -> dict[int, list[str]]:
        """What each study with an open referral is referred for, by its id."""
        return {each.visit.study_id: sorted(findings_of(each.verdict)) for each in self.referrals}

    @property
    def notify_by(self) -> date | None:
        """The first day by which the person must hear of a finding, or None if they know all."""
        return min(filter(None, (each.notify_by for each in self.referrals)), default=None)

    def days_overdue(self, today: date) -> int | None:
        """For how long a notification has been overdue, or None if none is."""
        last_day = self.notify_by
        return (today - last_day).days if last_day and last_day < today else None

    def owed(self, today: date) -> str:
        """What the open referrals wait for, in words."""
        words = []
        if self.days_overdue(today):
            words.append(f"notification, overdue since {self.notify_by}")
        elif self.notify_by:
            words.append(f"notification by {self.notify_by}")
        last_steps = {referral.last_step for referral in self.referrals}
        next_steps = [owed for step, owed in _NEXT_STEPS.items() if step in last_steps]
        return "; ".join([*words, *next_steps[:1]])

    def months_between_films(self, by_dust: int) -> int:
        """The interval that the person's dusts give, or a shorter one if they are watched."""
        return min(by_dust, MONTHS_AFTER_REFERRAL) if self.is_watched else by_dust

    def next_film_due(self, by_dust: int) -> date | None:
        """The day of the next film, or None if the person has left or has never had one."""
        if self.has_left or not self.visits:
            return None
        return months_after(self.visits[-1].taken_on, self.months_between_films(by_dust))


def findings_of(verdict: Verdict) -> frozenset[str]:
    """Each thing that a study is referred for. A grade comes with all the grades below it.

    So a graver reading, or one of another disease, is a finding that no earlier event answers.
    """
    found: set[str] = set()
    for ground in verdict.dust_grounds:
        grades = ground.classification
        levels = {
            "category": grades.profusion.category if grades.profusion else 0,
            "stage": grades.stage.number if grades.stage else 0,
            "large opacity": "ABC".index(grades.large_opacity) + 1 if grades.large_opacity else 0,
        }
        for name, level in levels.items():
            found.update(f"{name} {number}" for number in range(1, level + 1))
    for ground in verdict.other_grounds:
        found.update(ground.reading.opinion.other_diseases)
    return frozenset(found)


def progress(
    visits: Sequence[Visit], verdicts: Mapping[int, Verdict], events: Sequence[FollowUp]
) -> Progress:
    """Where a person stands after these visits and events, both oldest first."""
    referrals = []
    for visit in open_referrals(visits):
        verdict = verdicts[visit.study_id]
        # A study that waits to be derived again may no longer be a referral.
        if verdict.referred_at:
            referrals.append(_referral(visit, verdict, verdict.referred_at, events))
    return Progress(
        visits=visits,
        verdicts=verdicts,
        referrals=[referral for referral in referrals if not referral.ending],
        is_watched=any(referral.ending != Event.CLEARED for referral in referrals),
        has_left=_has_left(visits, events),
    )


def _referral(
    visit: Visit, verdict: Verdict, referred_at: datetime, events: Sequence[FollowUp]
) -> Referral:
    about_it = [each for each in events if visit.study_id in each.findings]
    findings = findings_of(verdict)
    answers = [each.event for each in about_it if findings <= each.findings[visit.study_id]]
    told = [each.at for each in about_it if each.event in WORKER_KNOWS]
    signed = [each.reading.at for each in (*verdict.dust_grounds, *verdict.other_grounds)]
    signed_since = [at for at in signed if told and at > max(told)]
    return Referral(visit, verdict, answers, min(signed_since, default=referred_at))


def _has_left(visits: Sequence[Visit], events: Sequence[FollowUp]) -> bool:
    """Whether the person has left, and has neither rejoined nor had a film on a later day."""
    moves = [each for each in events if each.event in (Event.LEFT, Event.REJOINED)]
    if not moves or moves[-1].event == Event.REJOINED:
        return False
    return all(visit.taken_on <= moves[-1].happened_on for visit in visits)
