"""Follow-up events. They are only ever added to."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import date, datetime

from sqlalchemy import ColumnElement, Connection, select, true

from screening.rules.followup import Event, FollowUp
from screening.rules.identity import Identity
from screening.store import audit, seals
from screening.store.queries import columns_for
from screening.store.tables import followups, now


def add(
    connection: Connection,
    worker_id: int | None,
    identity: Identity,
    *,
    event: Event,
    happened_on: date,
    done_by: str,
    note: str,
    findings: Mapping[int, frozenset[str]],
) -> int:
    """Stores, seals and audits an event, and gives its id."""
    row = {
        "at": now(),
        "worker_id": worker_id,
        "patient_id": identity.patient_id,
        "issuer": identity.issuer,
        "event": event,
        "happened_on": happened_on,
        "done_by": done_by,
        "note": note,
        "findings": {str(study_id): sorted(found) for study_id, found in findings.items()},
    }
    return seals.FOLLOWUPS.add(connection, row, audit.local_user())


def of_person(connection: Connection, identity: Identity, worker_id: int | None) -> list[FollowUp]:
    """One person's events, those from before they were on the roster too, oldest first."""
    may_be_theirs = followups.c.patient_id == identity.patient_id
    if worker_id:
        may_be_theirs |= followups.c.worker_id == worker_id
    return [each for each in _where(connection, may_be_theirs) if each.is_of(identity, worker_id)]


def of_everyone(connection: Connection) -> list[FollowUp]:
    """Every event, oldest first."""
    return _where(connection, true())


def under_ids(connection: Connection, patient_ids: Collection[str]) -> list[FollowUp]:
    """The events under these patient IDs, whatever their issuers, oldest first."""
    return _where(connection, followups.c.patient_id.in_(patient_ids))


def recorded_since(connection: Connection, instant: datetime) -> list[FollowUp]:
    """The events that were recorded from an instant on, oldest first."""
    return _where(connection, followups.c.at >= instant)


def newest(connection: Connection, start: int, size: int) -> list[FollowUp]:
    """Some of the events, from the last one recorded back."""
    chosen = select(followups.c.id).order_by(followups.c.id.desc()).offset(start).limit(size)
    found = _where(connection, followups.c.id.in_(chosen))
    return sorted(found, key=lambda each: each.id, reverse=True)


def _where(connection: Connection, condition: ColumnElement[bool]) -> list[FollowUp]:
    query = select(*columns_for(FollowUp, followups)).where(condition)
    found = []
    for row in connection.execute(query.order_by(followups.c.happened_on, followups.c.id)):
        findings = {int(study_id): frozenset(each) for study_id, each in row.findings.items()}
        found.append(replace(FollowUp(*row), event=Event(row.event), findings=findings))
    return found
