"""Every study's outcome in bulk, for recalls, totals, quality and training."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import date

from sqlalchemy import ColumnElement, Connection, select, true

from screening.analysis.findings import Status
from screening.rules.recalls import Visit
from screening.rules.verdict import Outcome
from screening.standards.classification import Classification
from screening.standards.reading import Profusion
from screening.store.readings import CELLS_AS_TEXT, stored_classification
from screening.store.studies import HAS_FILM
from screening.store.tables import images, readings, results, studies

_WITH_LEADING_IMAGE = studies.join(images, images.c.id == studies.c.leading_image_id)
_VISITS = (
    select(*studies.c["id", "taken_on", "status", "signed", "outcome", "person"])
    .where(HAS_FILM)
    .order_by(studies.c.taken_on, studies.c.id)
)


@dataclass
class Visits:
    """Each person's studies, oldest first. Among `of_others`, one that is no one's stands alone."""

    by_worker: defaultdict[int, list[Visit]] = field(default_factory=lambda: defaultdict(list))
    of_others: list[list[Visit]] = field(default_factory=list)


@dataclass(frozen=True)
class Attendance:
    """The ids of the workers who had a film in a period, a signed reading, and a referral."""

    examined: set[int]
    signed: set[int]
    referred: set[int]


@dataclass(frozen=True, slots=True)
class ScreenedStudy:
    """What the models made of a study's leading film, beside what its readers did."""

    models: str
    device: str
    taken_on: date
    rank: int
    suggested_profusion: Profusion
    signed_outcome: str | None
    standing: Classification | None


@dataclass(frozen=True)
class SignedFilm:
    """The leading film of a signed study."""

    study_id: int
    person: str | None
    digest: str
    device: str


def visits(connection: Connection) -> Visits:
    """Everyone's studies."""
    return _visits(connection, true())


def visits_of_some(
    connection: Connection,
    worker_ids: Collection[int],
    people: Collection[str],
    study_ids: Collection[int],
) -> Visits:
    """The studies of these workers and these unlisted people, and these that are no one's."""
    of_workers = _visits(connection, studies.c.worker_id.in_(worker_ids))
    of_others = _visits(connection, studies.c.person.in_(people) | studies.c.id.in_(study_ids))
    return Visits(of_workers.by_worker, of_others.of_others)


def _visits(connection: Connection, condition: ColumnElement[bool]) -> Visits:
    query = _VISITS.add_columns(studies.c.worker_id).where(condition)
    found = Visits()
    others = defaultdict[str | int, list[Visit]](list)
    for *values, worker_id in connection.execute(query):
        visit = Visit(*values)
        if worker_id:
            found.by_worker[worker_id].append(visit)
        else:
            others[visit.person or visit.study_id].append(visit)
    found.of_others = list(others.values())
    return found


def visits_of(connection: Connection, worker_id: int | None, person: str | None) -> list[Visit]:
    """The studies of a worker, or else of a person who is not on the roster, oldest first."""
    if not (worker_id or person):
        return []
    theirs = studies.c.worker_id == worker_id if worker_id else studies.c.person == person
    return [Visit(*row) for row in connection.execute(_VISITS.where(theirs))]


def referred_by_upgrade(connection: Connection) -> set[int]:
    """The ids of the studies that an upgrade's new rules made referrals."""
    return set(connection.scalars(select(studies.c.id).where(studies.c.referred_by_upgrade)))


def attendance(connection: Connection, first_day: date, last_day: date) -> Attendance:
    """Who was examined, read and referred between these days, both included."""
    examined = select(studies.c.worker_id).where(
        HAS_FILM, studies.c.taken_on.between(first_day, last_day)
    )
    signed = examined.where(studies.c.signed, studies.c.outcome != Outcome.RETAKE)
    referred = signed.where(studies.c.outcome == Outcome.REFERRAL)
    return Attendance(*(set(connection.scalars(query)) for query in (examined, signed, referred)))


def screened_studies(
    connection: Connection, last_readings: int | None = None
) -> Iterator[ScreenedStudy]:
    """Each study whose leading film is screened, or only those of so many last readings."""
    suggested = results.c.findings["pneumoconiosis", "profusion"].as_string()
    query = (
        select(results.c.models, images.c.device, studies.c.taken_on, results.c.rank, suggested)
        .add_columns(studies.c.signed, studies.c.outcome, CELLS_AS_TEXT)
        .select_from(_WITH_LEADING_IMAGE)
        .join(results, results.c.id == images.c.result_id)
        .outerjoin(readings, readings.c.id == studies.c.reading_id)
        .where(studies.c.status == Status.SCREENED)
    )
    if last_readings:
        newest = select(readings.c.study_id).order_by(readings.c.id.desc()).limit(last_readings)
        query = query.where(studies.c.id.in_(newest.correlate(None)))
    for models, device, day, rank, profusion, signed, outcome, cells in connection.execute(query):
        standing = stored_classification(cells) if cells else None
        signed_outcome = outcome if signed else None
        yield ScreenedStudy(
            models, device, day, rank, Profusion(profusion), signed_outcome, standing
        )


def signed_films(connection: Connection) -> list[SignedFilm]:
    """The leading film of each signed study, if it is screened and its file is still kept."""
    query = (
        select(studies.c.id, studies.c.person, images.c.digest, images.c.device)
        .select_from(_WITH_LEADING_IMAGE)
        .where(studies.c.signed, images.c.status == Status.SCREENED, images.c.deleted_at.is_(None))
        .order_by(studies.c.id)
    )
    return [SignedFilm(*row) for row in connection.execute(query)]
