"""Whose each study is. A change of link derives every verdict again that could depend on it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, exists, select, update

from screening.dates import dicom_date
from screening.rules.doubts import decide
from screening.rules.identity import ByLooseId, Identity, Link, by_loose_id, loose_id
from screening.store import evidence, merging, outbox, roster, verdicts
from screening.store.queries import chunks, columns_for
from screening.store.tables import now, readings, studies

_other = studies.alias("other")
_UNSETTLED = studies.c.settled_at.is_(None)
_IS_READ = exists().where(readings.c.study_id == studies.c.id)
_HAS_OTHER_BIRTH_DATE = exists().where(
    _other.c.person == studies.c.person, _other.c.birth_date_text != studies.c.birth_date_text
)
_UPDATE = update(studies).where(studies.c.id == bindparam("study"))
_UNSETTLED_AMONG = (
    select(*studies.c["id", "patient_id", "issuer", "patient_name", "birth_date_text"])
    .add_columns(*columns_for(Link, studies))
    .where(studies.c.id.in_(bindparam("studies", expanding=True)), _UNSETTLED)
)


@dataclass(frozen=True)
class Move:
    """A study's link as it was, and as it is to be."""

    study_id: int
    former: Link
    link: Link


def ids_in_headers(connection: Connection) -> Sequence[str]:
    """Every patient ID that a study's header has."""
    return connection.scalars(select(studies.c.patient_id).distinct()).all()


def unsettled_ids(connection: Connection, patient_ids: Sequence[str]) -> list[int]:
    """The ids of the studies with these patient IDs whose link no person has decided, in order."""
    found: list[int] = []
    for chunk in chunks(patient_ids):
        query = select(studies.c.id).where(_UNSETTLED, studies.c.patient_id.in_(chunk))
        found += connection.scalars(query)
    return sorted(found)


def in_headers(connection: Connection, patient_id: str) -> list[Identity]:
    """The patient of each study whose header has this ID, in the order of their arrival."""
    query = (
        select(*studies.c["issuer", "patient_name", "birth_date_text"])
        .where(studies.c.patient_id == patient_id, studies.c.patient_id != "")
        .order_by(studies.c.id)
    )
    rows = connection.execute(query)
    return [Identity(patient_id, issuer, name, dicom_date(born)) for issuer, name, born in rows]


def adopt_settled(connection: Connection) -> None:
    """Joins the studies that were settled as someone's to that person's new row on the roster."""
    waiting = select(studies.c.id, studies.c.person).where(
        ~_UNSETTLED, studies.c.worker_id.is_(None), studies.c.person.is_not(None)
    )
    for study_id, person in connection.execute(waiting).all():
        for worker in roster.resembling(connection, [Identity.of_person(person).patient_id]):
            if worker.identity.person == person:
                _relink(connection, [Move(study_id, Link(None, person), Link(worker.id, person))])


def decide_again(
    connection: Connection, study_ids: Sequence[int], workers: ByLooseId | None = None
) -> list[int]:
    """Decides whose these studies are, unless a person has. Returns those that become referrals.

    A caller that has loaded the whole roster passes it as `workers`.
    """
    films = {}
    stored = {}
    for row in connection.execute(_UNSETTLED_AMONG, {"studies": study_ids}):
        study_id, patient_id, issuer, name, born, *link = row
        films[study_id] = Identity(patient_id, issuer, name, dicom_date(born))
        stored[study_id] = Link(*link)
    patient_ids = {film.patient_id for film in films.values()} - {""}
    if workers is None:
        workers = by_loose_id(roster.resembling(connection, patient_ids))
    found = evidence.of_studies(connection, study_ids)
    unnamed = {
        film.patient_id
        for film in films.values()
        if film.patient_id and not _is_named_on_roster(film, workers)
    }
    namesakes = evidence.namesakes(connection, unnamed)
    moves = []
    for study_id, film in films.items():
        found[study_id].namesakes = namesakes[film.person]
        decided = decide(film, workers.get(loose_id(film.patient_id), ()), found[study_id])
        if decided != stored[study_id]:
            moves.append(Move(study_id, stored[study_id], decided))
    return _relink(connection, moves)


def _is_named_on_roster(film: Identity, workers: ByLooseId) -> bool:
    listed = (worker.identity for worker in workers.get(loose_id(film.patient_id), ()))
    return any(each.person == film.person and each.name for each in listed)


def reconsider(connection: Connection, study_ids: Collection[int]) -> None:
    """Decides and derives these studies again, with all that have their patient IDs."""
    for chunk in chunks(sorted(study_ids)):
        evidence.replace_misfiled(connection, chunk)
        verdicts.refresh(connection, chunk)
        own_ids = select(_other.c.patient_id).where(
            _other.c.id.in_(chunk), _other.c.patient_id != ""
        )
        same_id = connection.scalars(select(studies.c.id).where(studies.c.patient_id.in_(own_ids)))
        for related in chunks(sorted({*chunk, *same_id})):
            decide_again(connection, related)
        verdicts.refresh(connection, sorted(merging.merge_copies(connection, chunk)))
        people = select(_other.c.person).where(_other.c.id.in_(chunk))
        same_person = select(studies.c.id).where(studies.c.person.in_(people))
        verdicts.refresh(connection, connection.scalars(same_person).all())


def settle(connection: Connection, move: Move) -> list[int]:
    """Gives a study a link that the roster never changes. Returns those that become referrals.

    That may also answer the doubt about a study with the same film, or with the same patient ID.
    """
    connection.execute(_UPDATE, {"study": move.study_id, "settled_at": now()})
    referred = _relink(connection, [move])
    holders = evidence.holders_of_copies(connection, [move.study_id])
    reconsider(connection, {move.study_id, *holders})
    return referred


def _relink(connection: Connection, moves: Sequence[Move]) -> list[int]:
    """Gives studies their new links, and returns the studies that have become referrals by it."""
    if not moves:
        return []
    connection.execute(_UPDATE, [{"study": move.study_id, **vars(move.link)} for move in moves])
    # A study that stays with its person changes only by the exposure, or by gaining a prior.
    relinked = studies.c.id.in_([move.study_id for move in moves])
    may_change = select(studies.c.id).where(relinked, _IS_READ | _HAS_OTHER_BIRTH_DATE)
    affected = set(connection.scalars(may_change))
    people: set[str] = set()
    for move in moves:
        if move.former.conflict != move.link.conflict:
            affected.add(move.study_id)
        if move.former.person != move.link.person:
            affected.add(move.study_id)
            people.update(filter(None, (move.former.person, move.link.person)))
    for chunk in chunks(list(people)):
        affected.update(connection.scalars(select(studies.c.id).where(studies.c.person.in_(chunk))))
    outbox.add_corrections(connection, [move.study_id for move in moves])
    return verdicts.refresh(connection, sorted(affected))


def refresh_exposure(connection: Connection, worker_ids: Collection[int]) -> list[int]:
    """Derives these workers' read studies again, and returns those that have become referrals."""
    read = select(studies.c.id).where(studies.c.worker_id.in_(worker_ids), _IS_READ)
    return verdicts.refresh(connection, connection.scalars(read).all())
