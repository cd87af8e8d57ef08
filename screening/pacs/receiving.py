"""C-STORE, on any association. Success means that the file is on the disk and its job is committed."""

import logging
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

from pydicom import uid
from pynetdicom import evt
from pynetdicom.association import Association
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import encode_file_meta
from pynetdicom.events import Event

from screening.errors import RefusedError
from screening.imaging.limits import MAX_OBJECT_BYTES, TOO_LARGE
from screening.store.intake import Arrival, Intake, Source
from screening.store.jobs import Lane
from screening.text import clean

log = logging.getLogger(__name__)
SUCCESS, OUT_OF_RESOURCES = 0x0000, 0xA700
LOSSLESS = (
    *uid.UncompressedTransferSyntaxes,
    uid.JPEGLossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.RLELossless,
)
LOSSY = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless, uid.JPEG2000, uid.HTJ2K)


class Receiver:
    """Takes objects in. Those that we asked for are screened after live ones."""

    def __init__(self, intake: Intake, on_stored: Callable[[], None]) -> None:
        self.intake, self.on_stored = intake, on_stored
        self.overflowed: WeakSet[Association] = WeakSet()

    def bindings(self) -> list[Any]:
        """For pynetdicom."""
        return [(evt.EVT_PDU_RECV, self.fragment), (evt.EVT_C_STORE, self.store)]

    def fragment(self, event: Event) -> None:
        """Lets an object past the limit run through without keeping it, so that its sender gets an answer."""
        message = event.assoc.dimse.message
        if message and message.data_set and message.data_set.tell() > MAX_OBJECT_BYTES:
            self.overflowed.add(event.assoc)
        if message and message.data_set and event.assoc in self.overflowed:
            message.data_set.seek(0)
            message.data_set.truncate()

    def store(self, event: Event) -> int:
        """Returns the status for the sender."""
        assert isinstance(event.request, C_STORE)
        assert event.request.DataSet is not None
        body, sender = event.request.DataSet.getvalue(), _sender(event)
        try:
            if event.assoc in self.overflowed or len(body) > MAX_OBJECT_BYTES:
                self.overflowed.discard(event.assoc)
                raise RefusedError(TOO_LARGE)
            arrival = Arrival(bytes(128) + b"DICM" + encode_file_meta(event.file_meta), body)
            moved = (event.request.MoveOriginatorApplicationEntityTitle or "").strip() == self.intake.settings.ae_title
            lane = Lane.BACKFILL if moved or event.assoc.is_requestor else Lane.LIVE
            outcome = self.intake.accept(arrival, Source(sender, sender, lane, sender.rpartition("@")[0]))
        except Exception as error:
            self.refused(event, str(error) if isinstance(error, RefusedError) else type(error).__name__)
            return OUT_OF_RESOURCES
        log.info(outcome.value, extra={"sender": sender, "bytes": len(body)})
        self.on_stored()
        return SUCCESS

    def refused(self, event: Event, reason: str) -> None:
        """Logs and audits a refusal."""
        log.error("refused", extra={"sender": _sender(event), "reason": reason})
        self.intake.note_refusal(_sender(event), reason)


def _sender(event: Event) -> str:
    other, request = event.assoc.acceptor, event.assoc.requestor.primitive
    if event.assoc.is_requestor:
        return f"{other.ae_title}@{other.address}"
    return f"{clean(request.calling_ae_title) if request else ''}@{event.assoc.requestor.address}"
