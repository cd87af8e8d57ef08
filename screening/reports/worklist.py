"""The worklist's rows, in reading order."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, func, select

from screening.analysis.priority import Priority, Rank
from screening.store.database import Database
from screening.store.files import FileStore
from screening.store.tables import images, now, results, studies

_PAGE = 1000


@dataclass(frozen=True)
class Filter:
    """Which studies to list. `since` and `until` go by the time that a study's first image was received."""

    priorities: tuple[Priority, ...] = ()
    since: datetime | None = None
    until: datetime | None = None
    other_objects: bool = False

    def conditions(self) -> Iterator[ColumnElement[bool]]:
        """On `studies`."""
        yield studies.c.rank.is_(None) if self.other_objects else studies.c.rank.is_not(None)
        if self.priorities:
            yield studies.c.rank.in_([int(rank) for rank in Rank if rank.priority in self.priorities])
        if self.since:
            yield studies.c.received_at >= self.since
        if self.until:
            yield studies.c.received_at < self.until


@dataclass(frozen=True)
class Row:
    """One study, with the findings of its gravest image in the form that `scan --json` prints."""

    priority: Priority
    patient_id: str
    patient_name: str
    reason: str
    status: str
    accession_number: str
    study_date: str | None
    received_at: str
    days_waiting: int
    study_instance_uid: str
    sop_instance_uid: str
    origin: str
    digest: str
    spacing: dict[str, Any] | None
    triage: dict[str, Any] | None
    pneumoconiosis: dict[str, Any] | None
    corrections: list[str] | None
    models: str | None


class Worklist:
    """The order is fixed when the list is made. Rows are then fetched by the page, so memory stays small."""

    def __init__(self, database: Database, files: FileStore, wanted: Filter, limit: int | None) -> None:
        self._database, self._files, self.made_at = database, files, now()
        order = select(studies.c.id).where(*wanted.conditions())
        with database.snapshot() as connection:
            ranked = order.order_by(studies.c.rank, studies.c.received_at, studies.c.id).limit(limit)
            self._ids = list(connection.scalars(ranked))
            self.total = connection.execute(order.with_only_columns(func.count())).scalar_one()

    def __len__(self) -> int:
        return len(self._ids)

    def __iter__(self) -> Iterator[Row]:
        query = (
            select(studies, images.c.sop_instance_uid, images.c.origin, images.c.digest, results.c.findings)
            .join(images, images.c.id == studies.c.leading_image_id)
            .outerjoin(results, results.c.id == images.c.result_id)
        )
        for start in range(0, len(self._ids), _PAGE):
            ids = self._ids[start : start + _PAGE]
            with self._database.transaction() as connection:
                page = {study.id: study for study in connection.execute(query.where(studies.c.id.in_(ids)))}
            yield from (self._row(page[study_id]) for study_id in ids)

    def overlay(self, row: Row) -> Path | None:
        """The picture of a row's findings, if there is one."""
        path = self._files.overlay(row.digest, row.models or "")
        return path if path.exists() else None

    def _row(self, study: Any) -> Row:
        findings = study.findings or {}
        return Row(
            priority=Rank(study.rank or Rank.UNSCREENED).priority,
            patient_id=study.patient_id,
            patient_name=study.patient_name,
            reason=study.reason,
            status=study.status,
            accession_number=study.accession_number,
            study_date=study.study_date and study.study_date.isoformat(),
            received_at=study.received_at.astimezone().isoformat(timespec="seconds"),
            days_waiting=max((self.made_at - study.received_at).days, 0),
            study_instance_uid=study.study_instance_uid,
            sop_instance_uid=study.sop_instance_uid,
            origin=study.origin,
            digest=study.digest,
            **{name: findings.get(name) for name in ("spacing", "triage", "pneumoconiosis", "corrections", "models")},
        )
