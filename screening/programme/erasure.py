"""Removes one person from the database and the image store."""

from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import Connection

from screening.archive.arrival import Arrival
from screening.errors import ScreeningError, UnreadableError
from screening.imaging import header
from screening.imaging.disk import flush_to_disk
from screening.imaging.relabelling import relabelled
from screening.programme.exporting import patient_elements
from screening.programme.lookup import Person, find_person, find_worker
from screening.rules.identity import Details, Identity
from screening.rules.redaction import redactor
from screening.store import erasing, links, personal, roster
from screening.store.database import Database
from screening.store.files import FileStore

_NO_ONE = Identity("", "", "", None)


@dataclass(frozen=True)
class Erasure:
    """What erasing a person takes. `mislabelled` gives the owners of others' studies, by study."""

    person: Person
    ids: personal.Ids
    mislabelled: dict[int, Identity]
    names: list[str]
    numbers: list[str]

    def __str__(self) -> str:
        who = self.person.identity
        counts = ", ".join(
            f"{len(self.ids[name])} {name}" for name in ("studies", "readings", "followups")
        )
        return f"{who.patient_id} {who.name}".strip() + f": {counts}"


def plan(connection: Connection, patient_id: str, issuer: str | None) -> Erasure:
    """Finds all that is the person's. Refuses while it is not clear what that is."""
    person = find_person(connection, patient_id, issuer)
    who = person.identity
    found = personal.studies_of(connection, who)
    if found.in_doubt:
        raise ScreeningError(
            f"{len(found.in_doubt)} studies may or may not be this person's: "
            "see `screening roster conflicts`, and settle them first"
        )
    study_ids = [*found.own, *found.leftovers]
    if erasing.is_being_screened(connection, [*study_ids, *found.mislabelled]):
        raise ScreeningError("one of the films is being screened: try again when it is done")
    details = roster.details(connection, person.worker_id) if person.worker_id else Details()
    headers = personal.rows(connection, "studies", found.own)
    filmed_as = [each["patient_name"] for each in headers if each["patient_id"] == who.patient_id]
    return Erasure(
        person=person,
        ids=personal.row_ids(connection, person.worker_id, who, study_ids),
        mislabelled={
            study_id: _owner(connection, key) for study_id, key in found.mislabelled.items()
        },
        names=[who.name, *filmed_as],
        numbers=[who.patient_id, details.national_id, *details.phone.split(", ")],
    )


def erase(
    database: Database, files: FileStore, patient_id: str, issuer: str | None, reason: str
) -> Erasure:
    """Erases a person, and says what that was. Others' films that bear the ID are relabelled."""
    database.check_in_use()
    files.check_present()
    with database.writing() as connection:
        erasure = plan(connection, patient_id, issuer)
        redact = redactor(erasure.names, erasure.numbers)
        images = personal.rows(connection, "images", erasure.ids["images"])
        digests = [image["digest"] for image in images]
        for study_id, owner in erasure.mislabelled.items():
            digests += _relabel(connection, files, study_id, owner, redact)
        # The reason stays in the audit log for good, so not even a part of the name may be in it.
        reason = redactor(erasure.names, erasure.numbers, single_words=True)(reason)
        erasing.erase(connection, erasure.ids, digests, redact, reason)
        links.reconsider(connection, erasure.mislabelled)
        # The files go before the rows do, since a file that has no row would be taken in again.
        for digest in digests:
            files.delete(digest)
        for folder in {files.image(digest).parent for digest in digests}:
            if folder.is_dir():
                flush_to_disk(folder)
    finish(database)
    return erasure


def finish(database: Database) -> None:
    """Removes the erased text from the database's own files."""
    try:
        erasing.finish(database)
    except ScreeningError as error:
        raise ScreeningError(
            f"the person is erased, but the database's file may still hold traces: {error}. "
            "Mend that, and run the command again"
        ) from error


def _owner(connection: Connection, key: str | None) -> Identity:
    if key is None:
        return _NO_ONE
    named = Identity.of_person(key)
    worker = find_worker(connection, named.patient_id, named.issuer)
    return worker.identity if worker else named


def _relabel(
    connection: Connection,
    files: FileStore,
    study_id: int,
    owner: Identity,
    redact: Callable[[str], str],
) -> list[str]:
    """Stores a study's files again under their owner, and gives the digests of the old ones."""
    erasing.relabel_study(connection, study_id, owner, redact)
    image_ids = personal.row_ids(connection, None, _NO_ONE, [study_id])["images"]
    images = personal.rows(connection, "images", image_ids)
    for image in images:
        if image["deleted_at"]:
            continue
        # The comment keeps the file apart from a copy that the PACS has corrected in the same way.
        elements = patient_elements(owner) | {"PatientComments": f"Relabelled image {image['id']}"}
        try:
            content = relabelled(files.read(image["digest"]), elements, redact)
        except UnreadableError as error:
            raise ScreeningError(
                f"nothing is erased, since another person's image {image['id']} bears the ID, "
                f"and cannot be relabelled: {error}"
            ) from error
        digest = _store(files, content)
        erasing.replace_file(connection, image["id"], digest, len(content))
        files.copy_pictures(image["digest"], digest)
    return [image["digest"] for image in images]


def _store(files: FileStore, content: bytes) -> str:
    arrival = Arrival.of_file(content)
    spooled = files.begin(
        arrival.meta, header.text(arrival.header().file_meta, "TransferSyntaxUID")
    )
    spooled.write(arrival.body)
    return files.keep(spooled)
