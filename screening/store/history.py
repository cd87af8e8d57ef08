"""A study among the same person's other studies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    ScalarSelect,
    and_,
    bindparam,
    exists,
    func,
    or_,
    select,
    update,
)

from screening.analysis.findings import Status
from screening.rules.change import Grading
from screening.rules.summary import Comparison
from screening.standards.classification import Classification
from screening.standards.gbz70 import Stage
from screening.standards.reading import Profusion, Zone
from screening.store.tables import images, results, studies

_other = studies.alias("other")
_prior = studies.alias("prior")
_given = studies.alias("given")
_earlier = results.alias("earlier")


class Fetched(StrEnum):
    """How a study came that no one forwarded: pulled from the PACS, or brought in as a prior."""

    PULLED = "pulled"
    PRIOR = "prior"


@dataclass(frozen=True)
class PriorFilm:
    """The leading film of a prior study, and the model version of its current result."""

    digest: str
    models: str
    taken_on: date


@dataclass(frozen=True)
class GradedFilm:
    """A screened film, and what the model version of its current result made of it."""

    digest: str
    models: str
    taken_on: date
    grading: Grading


@dataclass(frozen=True)
class Suggestion:
    """What a model version made of a study's leading film. None if it was not screened."""

    models: str
    classification: Classification | None


def _latest(column: ColumnElement[Any], *conditions: ColumnElement[bool]) -> ScalarSelect[Any]:
    """For a query on `studies`: a column of the person's last study that meets the conditions."""
    chosen = select(column).where(_other.c.person == studies.c.person, *conditions)
    newest_first = chosen.order_by(_other.c.taken_on.desc(), _other.c.id.desc())
    return newest_first.correlate(studies).limit(1).scalar_subquery()


# A study's prior is the person's last screened study of an earlier day.
_IS_PRIOR = (
    _other.c.taken_on < studies.c.taken_on,
    _other.c.status == Status.SCREENED,
    or_(
        _other.c.birth_date_text == studies.c.birth_date_text,
        _other.c.birth_date_text == "",
        studies.c.birth_date_text == "",
        studies.c.worker_id.is_not(None),
    ),
)
_PRIOR_ID = _latest(_other.c.id, *_IS_PRIOR)
LAST_READ_ID = _latest(
    _other.c.id, _other.c.taken_on <= studies.c.taken_on, _other.c.conclusion.is_not(None)
)
"""For a query on `studies`: the person's last study up to its day that has a conclusion."""

_HAS_LATER_FILM = (
    exists()
    .where(
        _other.c.person == studies.c.person,
        _other.c.taken_on > studies.c.taken_on,
        _other.c.status == Status.SCREENED,
    )
    .correlate(studies)
)
IS_PRIOR_ONLY = and_(
    studies.c.fetched.is_not(None), or_(studies.c.fetched == Fetched.PRIOR, _HAS_LATER_FILM)
)
"""For a query on `studies`: it was fetched as a prior, or pulled and older than another film."""

_COMPARISONS = (
    select(studies.c.id, _prior.c.taken_on, _earlier.c.findings, results.c.findings)
    .select_from(results.join(images, images.c.id == results.c.image_id).join(studies))
    .join(_prior, _prior.c.id == _PRIOR_ID)
    .join(_earlier, _earlier.c.image_id == _prior.c.leading_image_id)
    .where(
        results.c.id.in_(bindparam("results", expanding=True)),
        _earlier.c.models == results.c.models,
        _earlier.c.status == Status.SCREENED,
    )
    .order_by(_earlier.c.id)
)
_COMPARED_WITH = (
    select(studies.c.id)
    .join(_given, _given.c.person == studies.c.person)
    .where(
        _given.c.id == bindparam("study"),
        studies.c.taken_on > _given.c.taken_on,
        func.coalesce(_latest(_other.c.taken_on, *_IS_PRIOR), _given.c.taken_on)
        <= _given.c.taken_on,
    )
)


def mark_fetched(
    connection: Connection, image_id: int, study_id: int, fetched: Fetched | None
) -> None:
    """Notes how a study's new film came. A study counts as fetched only if all its films were."""
    change = update(studies).where(studies.c.id == study_id).values(fetched=fetched)
    if fetched:
        other_films = (
            images.c.study_id == study_id,
            images.c.id != image_id,
            images.c.is_radiograph,
        )
        change = change.where(~exists().where(*other_films))
    connection.execute(change)


def mark_pulled_as_prior(connection: Connection, study_uid: str) -> None:
    """Makes a prior of a study, unless a part of it was forwarded."""
    pulled = (studies.c.study_instance_uid == study_uid, studies.c.fetched == Fetched.PULLED)
    connection.execute(update(studies).where(*pulled).values(fetched=Fetched.PRIOR))


def comparisons(connection: Connection, result_ids: Sequence[int]) -> dict[int, Comparison]:
    """By study, each of these results beside the same model version's last one for its prior."""
    if not result_ids:
        return {}
    rows = connection.execute(_COMPARISONS, {"results": result_ids})
    return {
        study_id: Comparison(day, _grading(before), _grading(after))
        for study_id, day, before, after in rows
    }


def compared_with(connection: Connection, study_id: int) -> Sequence[int]:
    """The later studies whose prior this study is, or may have been until now."""
    return connection.scalars(_COMPARED_WITH, {"study": study_id}).all()


def prior_film(connection: Connection, digest: str) -> PriorFilm | None:
    """The film to show beside the one with this digest."""
    film = images.alias("film")
    query = (
        select(film.c.digest, results.c.models, _prior.c.taken_on)
        .select_from(images.join(studies).join(_prior, _prior.c.id == _PRIOR_ID))
        .join(film, film.c.id == _prior.c.leading_image_id)
        .join(results, results.c.id == film.c.result_id)
        .where(images.c.digest == digest)
    )
    found = connection.execute(query).first()
    return PriorFilm(*found) if found else None


def with_prior(connection: Connection, digest: str) -> tuple[GradedFilm, GradedFilm] | None:
    """The prior of the film with this digest, and then the film, if both are screened."""
    prior = prior_film(connection, digest)
    if prior is None:
        return None
    query = (
        select(images.c.digest, results.c.models, studies.c.taken_on, results.c.findings)
        .select_from(images.join(studies).join(results, results.c.id == images.c.result_id))
        .where(images.c.digest.in_((prior.digest, digest)), results.c.status == Status.SCREENED)
    )
    films = {
        row.digest: GradedFilm(row.digest, row.models, row.taken_on, _grading(row.findings))
        for row in connection.execute(query)
    }
    return (films[prior.digest], films[digest]) if len(films) == 2 else None


def suggestions(connection: Connection, study_ids: Sequence[int]) -> dict[int, Suggestion]:
    """The suggestion for each of these studies whose leading film has a result."""
    query = (
        select(studies.c.id, results.c.models, results.c.status, results.c.findings)
        .join(images, images.c.id == studies.c.leading_image_id)
        .join(results, results.c.id == images.c.result_id)
        .where(studies.c.id.in_(study_ids))
    )
    found = {}
    for study_id, models, status, record in connection.execute(query):
        is_screened = status == Status.SCREENED
        found[study_id] = Suggestion(models, _classification(record) if is_screened else None)
    return found


def _grading(record: Mapping[str, Any]) -> Grading:
    zones = record["pneumoconiosis"]["zones"]
    levels = {Zone(zone): found.get("level") for zone, found in zones.items()}
    known = {zone: level for zone, level in levels.items() if level is not None}
    return Grading(_classification(record), known)


def _classification(record: Mapping[str, Any]) -> Classification:
    """A stored result's profusion, large opacity and stage, without the cost of reading it all."""
    dust = record["pneumoconiosis"]
    return Classification(
        profusion=Profusion(dust["profusion"]),
        large_opacity=dust["large_opacity"],
        stage=Stage(dust["stage"]) if dust["stage"] else None,
    )
