"""Films whose identity is in doubt, for a person to settle."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from sqlalchemy import Connection

from screening.programme.lookup import Person, find_person, find_study
from screening.rules.doubts import NO_ONES
from screening.rules.identity import Identity, Link
from screening.store import audit, links, roster, studies
from screening.store.studies import Study
from screening.text import person_name


@dataclass(frozen=True)
class Conflict:
    """A film's header beside the roster's entries for its ID."""

    accession_number: str
    study_date: date
    patient_id: str
    issuer: str
    patient_name: str
    birth_date: date | None
    on_the_roster: str
    problem: str
    study_instance_uid: str


def conflicts(connection: Connection, *, unlisted: bool) -> Iterator[Conflict]:
    """The studies in doubt. With `unlisted`, also those whose ID is not on the roster at all."""
    for study in studies.in_doubt(connection, unlisted=unlisted):
        near = roster.resembling(connection, [study.patient_id]) if study.conflict else []
        yield Conflict(
            accession_number=study.accession_number,
            study_date=study.taken_on,
            patient_id=study.patient_id,
            issuer=study.issuer,
            patient_name=person_name(study.patient_name),
            birth_date=study.identity.birth_date,
            on_the_roster="; ".join(_in_words(worker.identity) for worker in near),
            problem=study.conflict or "not on the roster",
            study_instance_uid=study.study_instance_uid,
        )


def settle(
    connection: Connection,
    study_name: str,
    worker_id: str | None,
    issuer: str | None,
    filed_under: str = "",
) -> bool:
    """Says whose a study is: a worker's, or with None no one's on the roster.

    `filed_under` is the study's patient ID, which chooses among studies with one name. The film's
    header is not changed. Returns whether the worker's exposure makes it a referral.
    """
    study = find_study(connection, study_name, filed_under)
    person = None if worker_id is None else find_person(connection, worker_id, issuer)
    return settle_as(connection, study, person)


def settle_as(connection: Connection, study: Study, person: Person | None) -> bool:
    """Makes a study this person's, or no one's. Returns whether that makes it a referral."""
    link = Link(person.worker_id, person.identity.person) if person else NO_ONES
    former = Link(study.worker_id, study.person, study.conflict)
    referred = links.settle(connection, links.Move(study.id, former, link))
    detail = {"study": study.id, "worker": link.worker_id, "was": study.worker_id}
    audit.record(connection, audit.local_user(), "identity_settled", **detail)
    return study.id in referred


def _in_words(listed: Identity) -> str:
    parts = (listed.patient_id, listed.issuer, listed.name, listed.born)
    return ", ".join(str(part) for part in parts if part)
