"""The radiographs that a reader can look at, each with its current result."""

from dataclasses import dataclass, fields
from datetime import date

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Connection, select

from screening.analysis.findings import Findings, Opacity
from screening.rules.summary import Rejection
from screening.store.images import is_in_force
from screening.store.studies import Study
from screening.store.tables import images, results, studies

_MOST_PRIORS = 20
_OPACITY_FIELDS = [field.name for field in fields(Opacity)]
_OPACITIES = TypeAdapter(list[Opacity])
_FILMS = (
    select(images.c.id, images.c.study_id, studies.c.taken_on, images.c.digest)
    .add_columns(images.c.deleted_at.is_not(None), images.c.rejection)
    .add_columns(images.c.pixel_digest, images.c.result_id, results.c.findings)
    .select_from(images.join(studies).outerjoin(results, results.c.id == images.c.result_id))
    .where(images.c.is_radiograph, images.c.rejection.is_distinct_from(Rejection.REPLACED))
)


@dataclass(frozen=True)
class StoredFilm:
    """A radiograph that no corrected copy has replaced. `rejection` is the PACS's, if any."""

    id: int
    study_id: int
    taken_on: date
    digest: str
    is_deleted: bool
    rejection: str | None
    pixel_digest: str | None
    result_id: int | None
    findings: Findings | None


def with_id(connection: Connection, image_id: int) -> StoredFilm | None:
    """The film with this id. Any other kind of image, such as a returned overlay, is not found."""
    return next(iter(_where(connection, images.c.id == image_id)), None)


def of_study(connection: Connection, study_id: int) -> list[StoredFilm]:
    """A study's films in the order that they came. Of two copies of one, the later stands."""
    found = _where(connection, images.c.study_id == study_id)
    return list({film.pixel_digest or film.id: film for film in found}.values())


def before(connection: Connection, study: Study) -> list[StoredFilm]:
    """The same person's films of earlier days that are still kept, the newest day first."""
    if study.person is None:
        return []
    conditions = [
        studies.c.person == study.person,
        studies.c.taken_on < study.taken_on,
        images.c.deleted_at.is_(None),
        is_in_force(images),
    ]
    if study.worker_id is None and study.birth_date_text:
        # Off the roster, only the birth date tells apart two people who were given one ID.
        conditions.append(studies.c.birth_date_text.in_([study.birth_date_text, ""]))
    return _where(connection, *conditions, most=_MOST_PRIORS)


def opacities(connection: Connection, result_id: int) -> list[Opacity]:
    """The opacities that a result found."""
    stored = connection.execute(select(results.c.opacities).where(results.c.id == result_id))
    # A row from an earlier release lacks the fields that have been added since.
    named = (dict(zip(_OPACITY_FIELDS, values, strict=False)) for values in stored.scalar_one())
    return _OPACITIES.validate_python(list(named))


def _where(
    connection: Connection, *conditions: ColumnElement[bool], most: int | None = None
) -> list[StoredFilm]:
    query = _FILMS.where(*conditions).order_by(studies.c.taken_on.desc(), images.c.id).limit(most)
    found = []
    for *values, record in connection.execute(query):
        values.append(Findings.from_record(record) if record else None)
        found.append(StoredFilm(*values))
    return found
