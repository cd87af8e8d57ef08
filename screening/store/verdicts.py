"""Loads a study's facts, hands them to the rules, and keeps what they derive in `studies`.

Lists filter and sort by those columns. Nothing else writes them.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from sqlalchemy import Connection, bindparam, exists, select, update

from screening.analysis.findings import Status
from screening.rules.exposure import has_asbestos
from screening.rules.followup import findings_of
from screening.rules.priority import Concern, Rank
from screening.rules.summary import (
    NOT_SCREENED_YET,
    ImageState,
    Summary,
    summarise,
    with_progression,
)
from screening.rules.verdict import Exposure, Outcome, Verdict, verdict
from screening.store import history, outbox, readings, roster, tables
from screening.store.queries import chunks, columns_for
from screening.store.tables import images, results, studies


@dataclass(frozen=True)
class _Derived:
    """The columns of `studies` that follow from a summary and a verdict."""

    rank: int | None
    status: str
    reason: str
    leading_image_id: int | None
    last_image_id: int | None
    reading_state: str
    signed: bool
    reading_id: int | None
    outcome: str | None
    conclusion: str | None
    referred_for: str | None
    recheck: str | None
    counts_asbestos: bool

    @classmethod
    def of(cls, summary: Summary, found: Verdict) -> "_Derived":
        is_referral = found.outcome == Outcome.REFERRAL
        return cls(
            rank=None if summary.rank is None else int(summary.rank),
            status=summary.status,
            reason=summary.reason,
            leading_image_id=summary.leading_image_id,
            last_image_id=summary.last_image_id,
            reading_state=found.state,
            signed=found.is_signed,
            reading_id=found.standing.reading.id if found.standing else None,
            outcome=found.outcome,
            conclusion=found.conclusion,
            referred_for=json.dumps(sorted(findings_of(found))) if is_referral else None,
            recheck=found.recheck,
            counts_asbestos=found.counts_asbestos,
        )


@dataclass
class _Facts:
    """One study as it is stored. `result_ids` gives each image's current result."""

    stored: _Derived
    worker_id: int | None
    has_person: bool
    is_in_doubt: bool
    is_read: bool
    images: list[ImageState] = field(default_factory=list)
    result_ids: dict[int, int] = field(default_factory=dict)


_DERIVED = columns_for(_Derived, studies)
_FACTS = (
    select(studies.c.id, studies.c.worker_id, studies.c.person, studies.c.conflict)
    .add_columns(exists().where(tables.readings.c.study_id == studies.c.id))
    .add_columns(images.c.id, images.c.is_radiograph, images.c.status, images.c.result_id)
    .add_columns(images.c.rejection, images.c.pixel_digest)
    .add_columns(results.c.rank, results.c.why, *_DERIVED)
    .select_from(studies.join(images).outerjoin(results, results.c.id == images.c.result_id))
    .where(studies.c.id.in_(bindparam("studies", expanding=True)))
)
_UPDATE = update(studies).where(studies.c.id == bindparam("study"))


def of_studies(connection: Connection, study_ids: Sequence[int]) -> dict[int, Verdict]:
    """The verdict on each of these studies, derived afresh."""
    return {study_id: found for study_id, _, _, found in _derive(connection, study_ids)}


def refresh(connection: Connection, study_ids: Sequence[int]) -> list[int]:
    """Derives these studies again, and gives those that have just become referrals.

    Call it in the transaction that changes their facts.
    """
    changes = []
    referred = []
    corrected = []
    for study_id, stored, summary, found in _derive(connection, study_ids):
        derived = _Derived.of(summary, found)
        if derived != stored:
            changes.append({"study": study_id, **vars(derived)})
            if stored.reading_id or stored.outcome:
                corrected.append(study_id)
        if derived.outcome == Outcome.REFERRAL and stored.outcome != Outcome.REFERRAL:
            referred.append(study_id)
    if changes:
        connection.execute(_UPDATE, changes)
    outbox.add_corrections(connection, corrected)
    return referred


def refresh_with_later(connection: Connection, study_id: int) -> None:
    """Derives a study again after a change to its images, and then those compared with it."""
    refresh(connection, [study_id])
    refresh(connection, history.compared_with(connection, study_id))


def forget_exposure(connection: Connection, study_id: int) -> None:
    """Lets the study's next verdict go by the present roster alone."""
    connection.execute(_UPDATE, {"study": study_id, "counts_asbestos": False})


def first_discrepancy(connection: Connection, study_ids: Sequence[int]) -> tuple[int, str] | None:
    """A study and a column whose stored value is not what its facts give, if there is any.

    A study that waits to be derived again is passed over.
    """
    settled = select(studies.c.id).where(studies.c.id.in_(study_ids), studies.c.stale.is_(None))
    for study_id, stored, summary, found in _derive(connection, connection.scalars(settled).all()):
        for column, value in vars(_Derived.of(summary, found)).items():
            if getattr(stored, column) != value:
                return study_id, column
    return None


def _derive(
    connection: Connection, study_ids: Sequence[int]
) -> Iterator[tuple[int, _Derived, Summary, Verdict]]:
    for chunk in chunks(study_ids):
        facts = _load_facts(connection, chunk)
        summaries = _summaries(connection, facts)
        found = _verdicts(connection, facts, summaries)
        for study_id, study in facts.items():
            yield study_id, study.stored, summaries[study_id], found[study_id]


def _load_facts(connection: Connection, study_ids: Sequence[int]) -> dict[int, _Facts]:
    facts: dict[int, _Facts] = {}
    for row in connection.execute(_FACTS, {"studies": study_ids}):
        study_id, worker_id, person, conflict, is_read, *rest = row
        image_id, is_radiograph, status, result_id, rejection, pixel_digest, *rest = rest
        rank, why, *stored = rest
        if study_id not in facts:
            is_in_doubt = conflict is not None
            facts[study_id] = _Facts(
                _Derived(*stored), worker_id, bool(person), is_in_doubt, is_read
            )
        concern = NOT_SCREENED_YET if rank is None else Concern(Rank(rank), why)
        image = ImageState(
            image_id, is_radiograph, Status(status), concern, rejection, pixel_digest
        )
        facts[study_id].images.append(image)
        facts[study_id].result_ids[image_id] = result_id
    return facts


def _summaries(connection: Connection, facts: dict[int, _Facts]) -> dict[int, Summary]:
    summaries = {
        study_id: summarise(study.images, in_doubt=study.is_in_doubt)
        for study_id, study in facts.items()
    }
    comparable_results = [
        facts[study_id].result_ids[summary.leading_image_id]
        for study_id, summary in summaries.items()
        if facts[study_id].has_person and summary.status == Status.SCREENED
    ]
    for study_id, comparison in history.comparisons(connection, comparable_results).items():
        summaries[study_id] = with_progression(summaries[study_id], comparison)
    return summaries


def _verdicts(
    connection: Connection, facts: dict[int, _Facts], summaries: dict[int, Summary]
) -> dict[int, Verdict]:
    found = defaultdict[int, Verdict](Verdict)
    read = {study_id: study for study_id, study in facts.items() if study.is_read}
    if not read:
        return found
    rule = readings.rule_in_force(connection)
    signed = readings.of_studies(connection, list(read))
    periods = roster.periods(connection, {study.worker_id for study in read.values()})
    for study_id, study in read.items():
        asbestos = has_asbestos(periods[study.worker_id])
        exposure = Exposure(asbestos, asbestos_counted_before=study.stored.counts_asbestos)
        found[study_id] = verdict(summaries[study_id], signed[study_id], exposure, rule)
    return found
