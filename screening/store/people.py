"""Searches for people, and lists the studies whose person is open to question."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, and_, func, select

from screening.rules.identity import loose_id
from screening.store.studies import HAS_FILM
from screening.store.tables import images, studies, workers


def workers_matching(connection: Connection, text: str, most: int) -> list[int]:
    """The ids of the workers with this ID or accession number, and then of those with the name."""
    with_id = select(workers.c.id).where(workers.c.loose_id == loose_id(text))
    with_film = select(studies.c.worker_id).where(
        studies.c.accession_number == text, studies.c.worker_id.is_not(None)
    )
    with_name = select(workers.c.id).where(_has_words(workers.c.name, text))
    queries = (with_id, with_film, with_name.order_by(workers.c.name, workers.c.id))
    found = [each for query in queries for each in connection.scalars(query.limit(most))]
    return list(dict.fromkeys(found))[:most]


def unlisted_matching(connection: Connection, text: str, most: int) -> Sequence[int]:
    """The ids of the matching studies that are no worker's. One stands for all of a person's."""
    is_match = (
        (studies.c.patient_id == text)
        | (studies.c.accession_number == text)
        | _has_words(studies.c.patient_name, text)
    )
    is_exact = (studies.c.patient_id == text) | (studies.c.accession_number == text)
    newest = func.max(studies.c.id)
    query = (
        select(newest)
        .where(studies.c.worker_id.is_(None), HAS_FILM, is_match)
        .group_by(func.coalesce(studies.c.person, studies.c.key))
        .order_by(func.count().filter(is_exact).desc(), newest.desc())
    )
    return connection.scalars(query.limit(most)).all()


def _has_words(name: ColumnElement[str], text: str) -> ColumnElement[bool]:
    """Whether a name holds each word. SQLite folds the case of ASCII letters alone."""
    return and_(*(name.icontains(word, autoescape=True) for word in text.split()))


def in_doubt(connection: Connection, start: int, size: int) -> Sequence[int]:
    """The ids of some of the studies with a conflict, the oldest first."""
    query = select(studies.c.id).where(studies.c.conflict.is_not(None), HAS_FILM)
    return connection.scalars(query.order_by(studies.c.id).offset(start).limit(size)).all()


def unlisted(connection: Connection, start: int, size: int) -> Sequence[int]:
    """The ids of some of the unsettled studies whose ID is not on the roster, the newest first."""
    is_unlisted = (studies.c[name].is_(None) for name in ("worker_id", "conflict", "settled_at"))
    query = select(studies.c.id).where(*is_unlisted, HAS_FILM)
    return connection.scalars(query.order_by(studies.c.id.desc()).offset(start).limit(size)).all()


def origins(connection: Connection, study_ids: Sequence[int]) -> dict[int, str]:
    """By study, the sender or the file that its leading film came from."""
    query = (
        select(studies.c.id, images.c.origin)
        .join(images, images.c.id == studies.c.leading_image_id)
        .where(studies.c.id.in_(study_ids))
    )
    return dict(connection.execute(query).all())
