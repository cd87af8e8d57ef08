"""Results: append-only, and one for each job."""

from collections.abc import Sequence
from dataclasses import astuple

from sqlalchemy import Connection, insert, select, update

from screening.analysis.findings import Findings, Opacity, Status
from screening.analysis.priority import Concern, Rank, as_record, concern
from screening.store import audit, studies
from screening.store.jobs import IS_OPEN, Job
from screening.store.tables import images, jobs, now, results


def record(
    connection: Connection, job: Job, findings: Findings, opacities: Sequence[Opacity], models: str, worker: str
) -> None:
    """Finishes the job, unless another worker has done so since this one's lease ran out."""
    finish = update(jobs).where(jobs.c.id == job.id, IS_OPEN).values(finished_at=now(), worker=worker)
    if not connection.execute(finish).rowcount:
        return
    verdict = _concern(connection, job, findings)
    row = {
        "job_id": job.id,
        "image_id": job.image_id,
        "created_at": now(),
        "models": models,
        "status": findings.status,
        "rank": int(verdict.rank),
        "why": verdict.why,
        "findings": as_record(findings, models),
        "opacities": [astuple(opacity) for opacity in opacities],
    }
    result_id = connection.execute(insert(results).returning(results.c.id), row).scalar_one()
    current = update(images).where(images.c.id == job.image_id).values(status=findings.status, result_id=result_id)
    studies.refresh(connection, connection.execute(current.returning(images.c.study_id)).scalar_one())
    detail = {"status": findings.status, "priority": verdict.rank.priority, "models": models}
    audit.record(connection, worker, "result", image=job.image_id, result=result_id, **detail)


def _concern(connection: Connection, job: Job, findings: Findings) -> Concern:
    """A film that was flagged does not sink because it could not be screened a second time."""
    verdict = concern(findings)
    if findings.status == Status.SCREENED:
        return verdict
    screened = select(results.c.rank, results.c.why).where(
        results.c.image_id == job.image_id, results.c.status == Status.SCREENED
    )
    earlier = connection.execute(screened.order_by(results.c.id.desc()).limit(1)).first()
    if earlier is None or earlier.rank == Rank.NOTHING:
        return verdict
    return Concern(min(verdict.rank, Rank(earlier.rank)), f"{verdict.why}; earlier: {earlier.why}")
