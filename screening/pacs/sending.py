"""Sends the results and the signed readings in the outbox to the PACS."""

import logging
from collections import deque

from pydicom import Dataset, uid
from pynetdicom import build_context
from pynetdicom.association import Association

from screening.archive.arrival import Arrival
from screening.archive.intake import Intake
from screening.errors import ScreeningError
from screening.pacs.background import Background
from screening.pacs.filing import copy_element, has_a_study
from screening.pacs.objects import result_objects
from screening.pacs.peers import (
    PLAIN_SYNTAXES,
    BrokenOffError,
    associated,
    check_status,
    requesting,
)
from screening.pacs.signed import reading_objects
from screening.programme.changes import overlay_with_changes
from screening.programme.editions import next_edition
from screening.settings import Peer
from screening.store import outbox
from screening.store.outbox import Outgoing, OutgoingReading, OutgoingResult, ReportedFilm
from screening.store.studies import Study

log = logging.getLogger(__name__)
_CLASSES = (
    uid.ComprehensiveSRStorage,
    uid.SecondaryCaptureImageStorage,
    uid.EncapsulatedPDFStorage,
)
_RESULTS_PER_ASSOCIATION = 20
_DUPLICATE_INSTANCE = 0x0111
"""The PACS has the object already, from an attempt whose answer never reached us."""


class ResultSender:
    """Empties the outbox into one PACS. It ends early if its `background` stops."""

    def __init__(self, intake: Intake, peer: Peer, background: Background | None = None) -> None:
        self._intake = intake
        self._database = intake.database
        self._peer = peer
        self._background = background or Background()

    def keep_sending(self) -> None:
        """Sends results as they become due, in the background."""

        def send_and_log() -> None:
            sent = self.send_due()
            if sent:
                log.info("results sent", extra={"results": sent})

        self._background.repeat(send_and_log, "results wait in the outbox")

    def send_due(self) -> int:
        """Sends the results that are due, and returns how many went.

        Raises `PeerError` if the PACS is away. The results then wait for another attempt.
        """
        sent = 0
        while not self._is_stopping():
            claimed = outbox.claim(self._database, _RESULTS_PER_ASSOCIATION)
            if not claimed:
                break
            sent += self._send_batch(deque(claimed))
        return sent

    def _send_batch(self, waiting: deque[Outgoing]) -> int:
        contexts = [build_context(sop_class, list(PLAIN_SYNTAXES)) for sop_class in _CLASSES]
        sent = 0
        try:
            with associated(
                self._intake.settings, self._peer, contexts, background=self._background
            ) as association:
                while waiting and not self._is_stopping():
                    sent += self._send(association, waiting[0])
                    waiting.popleft()
        except ScreeningError as error:
            if not self._is_stopping():
                # The first goes last next time, in case it is what makes the PACS break off.
                waiting.rotate(-1)
                outbox.postpone(self._database, waiting, str(error))
                raise
        if waiting:
            outbox.release(self._database, waiting)
        return sent

    def _send(self, association: Association, result: Outgoing) -> bool:
        """Sends one result, and says whether anything went.

        A result that cannot be made, or is refused, is postponed and holds up no other. A PACS
        that takes only one of the two kinds of object gets that one.
        """
        accepted = {context.abstract_syntax for context in association.accepted_contexts}
        try:
            made = self._objects(result)
            objects = [each for each in made if each.SOPClassUID in accepted]
            if made and not objects:
                raise ScreeningError(f"{self._peer} takes no structured reports")
            for each in objects:
                with requesting(association, self._peer, "a result"):
                    status = association.send_c_store(each)
                check_status(status, self._peer, "a result", also=[_DUPLICATE_INSTANCE])
        except BrokenOffError:
            raise
        except ScreeningError as error:
            problem = str(error)
        except Exception as error:
            problem = f"a result cannot be sent ({type(error).__name__})"
        else:
            outbox.mark_sent(self._database, result, str(self._peer), len(objects))
            return bool(objects)
        log.error("not sent", extra={**_logged_as(result), "reason": problem})
        outbox.postpone(self._database, [result], problem)
        return False

    def _objects(self, outgoing: Outgoing) -> list[Dataset]:
        if isinstance(outgoing, OutgoingReading):
            return self._reading_objects(outgoing)
        return self._result_objects(outgoing)

    def _result_objects(self, result: OutgoingResult) -> list[Dataset]:
        film = self._header(result.digest, result.origin)
        if not has_a_study(film):
            return []
        overlay = overlay_with_changes(
            self._database, self._intake.files, result.digest, result.models
        )
        with self._database.transaction() as connection:
            earlier = outbox.earlier_results(connection, result)
        return result_objects(film, result, overlay, earlier)

    def _reading_objects(self, outgoing: OutgoingReading) -> list[Dataset]:
        with self._database.writing() as connection:
            report = next_edition(connection, outgoing)
            newest = outbox.newest_film(connection, outgoing.study_id)
        if report is None:
            return []
        if newest.deleted_at:
            film = _header_on_record(report.read.study, newest)
        else:
            film = self._header(newest.digest, newest.origin)
        return reading_objects(film, report, self._intake.settings) if has_a_study(film) else []

    def _header(self, digest: str, origin: str) -> Dataset:
        # The read checks the digest: another film's header would file the result under its patient.
        arrival = Arrival.of_file(self._intake.files.read(digest))
        sender_title = origin.rpartition("@")[0]
        return self._intake.read_header(arrival, sender_title)

    def _is_stopping(self) -> bool:
        return self._background.stopping.is_set()


def _logged_as(outgoing: Outgoing) -> dict[str, int]:
    if isinstance(outgoing, OutgoingReading):
        return {"study": outgoing.study_id}
    return {"result": outgoing.result_id}


def _header_on_record(study: Study, film: ReportedFilm) -> Dataset:
    """As much of a film's header as the database holds, once retention has deleted the file."""
    values = {
        "PatientID": study.patient_id,
        "IssuerOfPatientID": study.issuer,
        "PatientName": study.patient_name,
        "PatientBirthDate": study.birth_date_text,
        "PatientSex": study.sex,
        "AccessionNumber": study.accession_number,
        "StudyDate": study.study_date_text,
        "StudyInstanceUID": study.study_instance_uid,
        "SeriesInstanceUID": film.series_instance_uid,
        "SOPClassUID": film.sop_class_uid,
        "SOPInstanceUID": film.sop_instance_uid,
    }
    header = Dataset()
    for keyword, value in values.items():
        copy_element(header, keyword, value)
    return header
