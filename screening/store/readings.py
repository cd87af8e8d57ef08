"""Readers' readings, their withdrawals and the reading rule. All are only ever added to."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, Text, bindparam, cast, exists, func, select

from screening.rules.readings import Opinion, SignedReading, WithdrawnReading
from screening.rules.verdict import ReadingRule
from screening.sheets import forms
from screening.sheets.rows import Row
from screening.standards.classification import Classification
from screening.store import audit, seals
from screening.store.queries import columns_for
from screening.store.tables import images, now, reading_rules, readings, withdrawals

CELLS_AS_TEXT = cast(readings.c.cells, Text)
IS_WITHDRAWN = exists().where(withdrawals.c.reading_id == readings.c.id)
_ALL = (
    select(readings.c.study_id, readings.c.id, readings.c.at, readings.c.reader, CELLS_AS_TEXT)
    .add_columns(readings.c.finding, readings.c.note)
    .add_columns(readings.c.last_image_id, readings.c.rank_when_read)
    .where(readings.c.study_id.in_(bindparam("studies", expanding=True)))
    .order_by(readings.c.id)
)
_IN_FORCE = _ALL.where(~IS_WITHDRAWN)
_WITHDRAWN = _ALL.add_columns(withdrawals.c.at, withdrawals.c.reason).join(withdrawals)
_RULE = select(*columns_for(ReadingRule, reading_rules)).order_by(reading_rules.c.id.desc())


@dataclass(frozen=True)
class NewReading:
    """A reading to be stored. `amends` is the id of the same reader's last one, if there is any."""

    study_id: int
    reader: str
    opinion: Opinion
    last_image_id: int
    rank_when_read: int
    amends: int | None


@lru_cache(4096)
def stored_classification(cells_as_text: str) -> Classification:
    """Reads a classification back from the cells of its form, which are stored as JSON."""
    return forms.read_whole(Row("", json.loads(cells_as_text)))


def add(connection: Connection, reading: NewReading) -> int:
    """Stores, seals and audits a reading, and gives its id."""
    cells = forms.whole_as_cells(reading.opinion.classification)
    row = {
        "study_id": reading.study_id,
        "at": now(),
        "reader": reading.reader,
        "cells": {column: cell for column, cell in cells.items() if cell},
        "finding": reading.opinion.finding,
        "note": reading.opinion.note,
        "last_image_id": reading.last_image_id,
        "rank_when_read": reading.rank_when_read,
    }
    detail = {"study": reading.study_id, "reader": reading.reader, "amends": reading.amends}
    return seals.READINGS.add(connection, row, audit.local_user(), **detail)


def withdraw(connection: Connection, study_id: int, reading_id: int, reason: str) -> None:
    """Stores, seals and audits the withdrawal of a reading."""
    row = {"reading_id": reading_id, "at": now(), "reason": reason}
    seals.WITHDRAWALS.add(connection, row, audit.local_user(), study=study_id, reading=reading_id)


def of_studies(connection: Connection, study_ids: Sequence[int]) -> dict[int, list[SignedReading]]:
    """Each study's readings, oldest first: amended ones too, but no withdrawn ones.

    An unread study has an empty list.
    """
    found = defaultdict(list)
    for study_id, *values in connection.execute(_IN_FORCE, {"studies": study_ids}):
        found[study_id].append(_signed_reading(values))
    return found


def withdrawn_from(
    connection: Connection, study_ids: Sequence[int]
) -> dict[int, list[WithdrawnReading]]:
    """Each study's withdrawn readings, oldest first."""
    found = defaultdict(list)
    for study_id, *values, at, reason in connection.execute(_WITHDRAWN, {"studies": study_ids}):
        found[study_id].append(WithdrawnReading(_signed_reading(values), at, reason))
    return found


def _signed_reading(values: Sequence[Any]) -> SignedReading:
    number, at, reader, cells, finding, note, last_image_id, rank = values
    opinion = Opinion(stored_classification(cells), finding, note)
    return SignedReading(number, at, reader, opinion, last_image_id, rank)


def studies_read(connection: Connection, since: datetime | None) -> Sequence[int]:
    """The ids of the studies that have a reading, or one signed or withdrawn from `since` on."""
    query = select(readings.c.study_id).distinct().order_by(readings.c.study_id)
    if since:
        withdrawn = select(withdrawals.c.reading_id).where(withdrawals.c.at >= since)
        query = query.where((readings.c.at >= since) | readings.c.id.in_(withdrawn))
    return connection.scalars(query).all()


def digests_seen(connection: Connection, study_ids: Sequence[int]) -> dict[int, str]:
    """For each reading of these studies, the digest of the newest film that its reader knew of."""
    query = (
        select(readings.c.id, images.c.digest)
        .join(images, images.c.id == readings.c.last_image_id)
        .where(readings.c.study_id.in_(study_ids))
    )
    return dict(connection.execute(query).all())


def readers(connection: Connection) -> Sequence[str]:
    """Every name under which a reading was signed."""
    # Stepping from name to name through the index costs the same however many readings there are.
    names = select(func.min(readings.c.reader).label("name")).cte(recursive=True)
    following = select(func.min(readings.c.reader)).where(readings.c.reader > names.c.name)
    names = names.union_all(select(following.scalar_subquery()).where(names.c.name.is_not(None)))
    return connection.scalars(select(names.c.name).where(names.c.name.is_not(None))).all()


def newest_id(connection: Connection) -> int:
    """The id of the newest reading of all, or 0."""
    return connection.scalar(select(func.max(readings.c.id))) or 0


def rule_in_force(connection: Connection) -> ReadingRule:
    """The reading rule that was stored last. Until one is, a single reader signs."""
    stored = connection.execute(_RULE.limit(1)).first()
    return ReadingRule(*stored) if stored else ReadingRule()


def set_rule(connection: Connection, rule: ReadingRule) -> None:
    """Stores, seals and audits a new reading rule."""
    row = {"at": now(), **vars(rule)}
    seals.READING_RULES.add(connection, row, audit.local_user(), **vars(rule))
