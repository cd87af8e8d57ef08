"""Gathers what other films say about whose a study is.

Two images are copies of one film if they have the same SOP Instance UID, or the same pixels.
Some devices give every film one UID, so a UID that many images have says nothing of any of them.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import (
    ColumnElement,
    CompoundSelect,
    Connection,
    bindparam,
    exists,
    func,
    or_,
    select,
    true,
    union,
    update,
)

from screening.analysis.findings import Status
from screening.dates import dicom_date
from screening.rules.doubts import Evidence, Namesake
from screening.rules.identity import PERSON_SEPARATOR, Identity
from screening.rules.summary import Rejection
from screening.store.images import is_in_force
from screening.store.tables import images, readings, studies

_copy = images.alias("copy")
_sharer = images.alias("sharer")
_holder = studies.alias("holder")
_OF_STUDIES = images.c.study_id.in_(bindparam("studies", expanding=True))
MOST_COPIES = 20
"""The most images that can have one SOP Instance UID and still be taken for copies of one film."""
_HAS_COMMON_UID = (
    select(_sharer.c.id)
    .where(_sharer.c.sop_instance_uid == images.c.sop_instance_uid)
    .offset(MOST_COPIES)
    .correlate(images)
    .exists()
)
_HAS_OWN_UID = (images.c.sop_instance_uid != "") & ~_HAS_COMMON_UID
_SAME_FILM = (
    (_copy.c.sop_instance_uid == images.c.sop_instance_uid) & _HAS_OWN_UID,
    (_copy.c.pixel_digest == images.c.pixel_digest) & _copy.c.pixel_digest.is_not(None),
)
_IS_IN_FORCE = is_in_force(_copy)
_MAY_BE_ANOTHERS = or_(
    _holder.c.patient_id != studies.c.patient_id,
    _holder.c.issuer != studies.c.issuer,
    _holder.c.settled_at.is_not(None),
)


def _copies(
    columns: Sequence[ColumnElement[Any]], *conditions: ColumnElement[bool]
) -> CompoundSelect[*tuple[Any, ...]]:
    """A query on these studies' films, each beside its copies and the studies that hold those."""
    return union(
        *(
            select(*columns)
            .select_from(images.join(studies).join(_copy, same_film))
            .join(_holder, _holder.c.id == _copy.c.study_id)
            .where(_OF_STUDIES, _copy.c.id != images.c.id, *conditions)
            .where(images.c.is_radiograph, _copy.c.is_radiograph)
            for same_film in _SAME_FILM
        )
    )


_HOLDERS = _copies([_holder.c.id])
_HOLDERS_TO_RECONSIDER = _copies(
    [_holder.c.id, _holder.c.conflict.is_(None) | _copy.c.rejection.is_not(None)],
    _MAY_BE_ANOTHERS | _copy.c.rejection.is_not(None) | images.c.rejection.is_not(None),
)
_COPIES_ELSEWHERE = _copies(
    [studies.c.id, *_holder.c["patient_id", "issuer", "person", "settled_at"]],
    _MAY_BE_ANOTHERS,
    _IS_IN_FORCE,
    images.c.rejection.is_distinct_from(Rejection.REPLACED),
)
_REPLACEABLE = _copies(
    [images.c.id],
    images.c.rejection == Rejection.MISFILED,
    _IS_IN_FORCE,
    studies.c.settled_at.is_(None),
    # A reading never leaves its study, so only a person can give a read study to someone else.
    (_holder.c.id == studies.c.id) | ~exists().where(readings.c.study_id == studies.c.id),
)
_CORRECTED_COPIES = _copies(
    [studies.c.id, _holder.c.id, images.c.id, _copy.c.id],
    studies.c.settled_at.is_not(None),
    studies.c.person == _holder.c.person,
    studies.c.patient_id != _holder.c.patient_id,
    _holder.c.person.endswith(PERSON_SEPARATOR + _holder.c.patient_id),
    _IS_IN_FORCE,
    images.c.rejection.is_distinct_from(Rejection.REPLACED),
    images.c.status == _copy.c.status,
    images.c.status != Status.PENDING,
    func.coalesce(images.c.pixel_digest == _copy.c.pixel_digest, true()),
)
_MARKED = select(images.c.study_id, images.c.rejection, images.c.mismatch).where(
    _OF_STUDIES, images.c.rejection.is_not(None) | images.c.mismatch.is_not(None)
)
_WITH_FILM_LEFT = select(images.c.study_id).where(
    _OF_STUDIES, images.c.is_radiograph, images.c.rejection.is_distinct_from(Rejection.REPLACED)
)
_NAMESAKES = (
    select(*studies.c["patient_id", "issuer", "patient_name", "birth_date_text"])
    .add_columns(studies.c.person, studies.c.settled_at)
    .where(studies.c.patient_id.in_(bindparam("ids", expanding=True)), studies.c.rank.is_not(None))
    .order_by(studies.c.id)
)


def holders_of_copies(connection: Connection, study_ids: Sequence[int]) -> Sequence[int]:
    """The studies that hold a copy of one of these studies' films."""
    return connection.scalars(_HOLDERS, {"studies": study_ids}).all()


def touched_by_new_film(connection: Connection, study_id: int) -> list[int]:
    """The studies whose link may change, now that this study has a new film or new pixels.

    It is empty for nearly every film. A study that is in doubt already needs no further reason.
    """
    holders = connection.execute(_HOLDERS_TO_RECONSIDER, {"studies": [study_id]}).all()
    if not holders:
        return []
    return [study_id, *(holder for holder, may_change in holders if may_change)]


def corrected_copies(
    connection: Connection, study_ids: Sequence[int]
) -> dict[tuple[int, int], dict[int, int]]:
    """Finds the studies that were settled as a person's who has copies under the right ID.

    For each such study and the one with the copies, it gives each film's copy.
    """
    found = defaultdict[tuple[int, int], dict[int, int]](dict)
    rows = connection.execute(_CORRECTED_COPIES, {"studies": study_ids})
    for study_id, holder_id, image_id, copy_id in rows:
        found[study_id, holder_id][image_id] = copy_id
    return found


def replace_misfiled(connection: Connection, study_ids: Sequence[int]) -> None:
    """Sets aside those of these studies' misfiled films that the PACS has sent again."""
    image_ids = connection.scalars(_REPLACEABLE, {"studies": study_ids}).all()
    if image_ids:
        replaced = update(images).where(images.c.id.in_(image_ids))
        connection.execute(replaced.values(rejection=Rejection.REPLACED))


def of_studies(connection: Connection, study_ids: Sequence[int]) -> defaultdict[int, Evidence]:
    """The evidence on each of these studies, without its namesakes."""
    found = defaultdict[int, Evidence](Evidence)
    chosen = {"studies": study_ids}
    with_replaced = set()
    for study_id, rejection, mismatch in connection.execute(_MARKED, chosen):
        if rejection == Rejection.REPLACED:
            with_replaced.add(study_id)
            continue
        found[study_id].is_misfiled |= rejection == Rejection.MISFILED
        found[study_id].mismatch = found[study_id].mismatch or mismatch
    if with_replaced:
        left = connection.scalars(_WITH_FILM_LEFT, {"studies": list(with_replaced)})
        for study_id in with_replaced.difference(left):
            found[study_id].is_replaced = True
    for row in connection.execute(_COPIES_ELSEWHERE, chosen):
        study_id, patient_id, issuer, person, settled_at = row
        if settled_at is None:
            found[study_id].copies_under.append(Identity(patient_id, issuer, "", None))
        elif person:
            found[study_id].copies_under.append(Identity.of_person(person))
    return found


def namesakes(
    connection: Connection, patient_ids: Collection[str]
) -> defaultdict[str | None, list[Namesake]]:
    """By person, the studies that have these IDs, but for those that were settled as another's."""
    found = defaultdict[str | None, list[Namesake]](list)
    rows = connection.execute(_NAMESAKES, {"ids": list(patient_ids)}) if patient_ids else ()
    for patient_id, issuer, name, born, person, settled_at in rows:
        identity = Identity(patient_id, issuer, name, dicom_date(born))
        if settled_at is None or person == identity.person:
            found[identity.person].append(Namesake(identity, settled_at is not None))
    return found
