"""The roster: workers, and their periods of exposure."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from screening.rules.exposure import Period, present_employer
from screening.rules.identity import Details, Identity, Worker, loose_id
from screening.store.queries import chunks, columns_for
from screening.store.tables import exposures, workers

_WORKERS = select(workers.c.id, workers.c.employer, *columns_for(Identity, workers))
_WITH_LOOSE_IDS = _WORKERS.where(workers.c.loose_id.in_(bindparam("ids", expanding=True)))
_PERIODS = select(exposures.c.worker_id, *columns_for(Period, exposures)).order_by(exposures.c.id)
_PERIODS_OF = _PERIODS.where(exposures.c.worker_id.in_(bindparam("ids", expanding=True)))


@dataclass(frozen=True)
class WorkerRecord:
    """All that is to be stored of a worker. A new one has no `worker_id` yet."""

    worker_id: int | None
    identity: Identity
    periods: Sequence[Period]
    details: Details


def everyone(connection: Connection) -> list[Worker]:
    """Every worker, in the order that they were added."""
    return [_worker(row) for row in connection.execute(_WORKERS.order_by(workers.c.id))]


def resembling(connection: Connection, patient_ids: Collection[str]) -> list[Worker]:
    """The workers who have one of these IDs, give or take zeros, case and punctuation."""
    loose_ids = [loose_id(patient_id) for patient_id in patient_ids]
    return [_worker(row) for row in connection.execute(_WITH_LOOSE_IDS, {"ids": loose_ids})]


def with_id(connection: Connection, worker_id: int) -> Worker:
    """The worker whose row has this id."""
    return _worker(connection.execute(_WORKERS.where(workers.c.id == worker_id)).one())


def with_ids(connection: Connection, worker_ids: Collection[int]) -> dict[int, Worker]:
    """The workers whose rows have these ids, by id."""
    rows = connection.execute(_WORKERS.where(workers.c.id.in_(worker_ids)))
    return {row.id: _worker(row) for row in rows}


def of_employers(connection: Connection, spellings: Sequence[str]) -> list[Worker]:
    """The workers whose present employer has one of these names."""
    rows = connection.execute(_WORKERS.where(workers.c.employer.in_(spellings)))
    return [_worker(row) for row in rows]


def headcounts(connection: Connection) -> dict[str, int]:
    """How many present workers each spelling of an employer has, in the spellings' order."""
    query = select(workers.c.employer, func.count()).group_by(workers.c.employer)
    return dict(sorted((employer, count) for employer, count in connection.execute(query)))


def dusts(connection: Connection) -> Sequence[str]:
    """Every spelling of a dust."""
    return connection.scalars(select(exposures.c.dust).distinct()).all()


def details(connection: Connection, worker_id: int) -> Details:
    """One worker's details."""
    return details_of(connection, [worker_id])[worker_id]


def details_of(connection: Connection, worker_ids: Collection[int]) -> dict[int, Details]:
    """These workers' details, by worker."""
    query = select(workers.c.id, *columns_for(Details, workers)).where(workers.c.id.in_(worker_ids))
    return {worker_id: Details(*values) for worker_id, *values in connection.execute(query)}


def employers(connection: Connection) -> list[str]:
    """Every spelling of a present employer's name."""
    return sorted(connection.scalars(select(workers.c.employer).distinct()))


def periods(
    connection: Connection, worker_ids: Collection[int | None] | None = None
) -> defaultdict[int | None, list[Period]]:
    """The periods of these workers or of all, by worker. Anyone else has an empty list."""
    found = defaultdict[int | None, list[Period]](list)
    if worker_ids is None:
        rows = connection.execute(_PERIODS).all()
    else:
        known = list({worker_id for worker_id in worker_ids if worker_id is not None})
        rows = [
            row
            for chunk in chunks(known)
            for row in connection.execute(_PERIODS_OF, {"ids": chunk})
        ]
    for worker_id, *values in rows:
        found[worker_id].append(Period(*values))
    return found


def save(connection: Connection, records: Sequence[WorkerRecord]) -> None:
    """Adds the new workers, and replaces what is stored of the others."""
    known = [record for record in records if record.worker_id is not None]
    new = [record for record in records if record.worker_id is None]
    worker_ids = [record.worker_id for record in known]
    if known:
        change = update(workers).where(workers.c.id == bindparam("worker"))
        connection.execute(change, [{"worker": each.worker_id, **_row(each)} for each in known])
        connection.execute(delete(exposures).where(exposures.c.worker_id.in_(worker_ids)))
    if new:
        add = insert(workers).returning(workers.c.id, sort_by_parameter_order=True)
        worker_ids += connection.scalars(add, [_row(record) for record in new])
    rows = [
        {"worker_id": worker_id, **vars(period)}
        for worker_id, record in zip(worker_ids, known + new, strict=True)
        for period in record.periods
    ]
    if rows:
        connection.execute(insert(exposures), rows)


def _worker(row: Sequence[Any]) -> Worker:
    worker_id, employer, *identity = row
    return Worker(worker_id, Identity(*identity), employer)


def _row(record: WorkerRecord) -> dict[str, object]:
    return {
        **vars(record.identity),
        **vars(record.details),
        "loose_id": loose_id(record.identity.patient_id),
        "employer": present_employer(record.periods),
    }
