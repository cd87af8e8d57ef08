"""Finds people by a search, or by the number of a row, which is all that a link may hold."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from screening.programme.lookup import Person, find_person
from screening.rules.identity import Identity, Worker
from screening.store import people, roster, studies
from screening.store.studies import Study
from screening.text import users_words

MOST_FOUND = 50


@dataclass(frozen=True)
class Matches:
    """What a search found: workers, and a study for each person who is not on the roster.

    A study that is no one's stands for itself.
    """

    workers: Sequence[Worker] = ()
    unlisted: Sequence[Study] = ()

    @property
    def may_be_more(self) -> bool:
        """Whether the search stopped at its limit."""
        return MOST_FOUND in (len(self.workers), len(self.unlisted))


def search(connection: Connection, text: str) -> Matches:
    """Those with this ID or accession number, or with these words in their name."""
    text = users_words(text, "the search")
    if not text:
        return Matches()
    worker_ids = people.workers_matching(connection, text, MOST_FOUND)
    study_ids = people.unlisted_matching(connection, text, MOST_FOUND)
    workers = roster.with_ids(connection, worker_ids)
    unlisted = studies.with_ids(connection, study_ids)
    return Matches([workers[each] for each in worker_ids], [unlisted[each] for each in study_ids])


def worker_numbered(connection: Connection, worker_id: int) -> Person | None:
    """The worker whose row has this id, if there is one."""
    worker = roster.with_ids(connection, [worker_id]).get(worker_id)
    return Person(worker.id, worker.identity) if worker else None


def study_numbered(connection: Connection, study_id: int) -> Study | None:
    """The study whose row has this id, if there is one and it has a film."""
    study = studies.with_ids(connection, [study_id]).get(study_id)
    return study if study and study.rank is not None else None


def person_of(connection: Connection, study: Study) -> Person | None:
    """The person whose study this is, or None if it is no one's."""
    if study.worker_id:
        return worker_numbered(connection, study.worker_id)
    if not study.person:
        return None
    known = Identity.of_person(study.person)
    return find_person(connection, known.patient_id, known.issuer)
