"""The DICOM listener: C-ECHO and C-STORE. Success means that the file is on the disk and its job is committed."""

import logging
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from typing import Any
from weakref import WeakSet

from pydicom import uid
from pynetdicom import AE, _config, evt
from pynetdicom.association import Association
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import encode_file_meta
from pynetdicom.events import Event
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from screening.errors import RefusedError, ScreeningError
from screening.imaging.header import clean
from screening.imaging.limits import MAX_OBJECT_BYTES, TOO_LARGE
from screening.pacs.transport import IDLE_SECONDS, PDU_BYTES, tls_context, tune_connection
from screening.settings import Settings
from screening.store.intake import Arrival, Intake, Source
from screening.store.jobs import Lane

log = logging.getLogger(__name__)
SUCCESS, OUT_OF_RESOURCES = 0x0000, 0xA700
_PERMANENT, _BY_USER, _UNKNOWN_CALLER = 1, 1, 3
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


class _Handlers:
    def __init__(self, settings: Settings, intake: Intake, on_stored: Callable[[], None]) -> None:
        self.settings, self.intake, self.on_stored = settings, intake, on_stored
        self.overflowed: WeakSet[Association] = WeakSet()

    def requested(self, event: Event) -> None:
        """Checks the sender, and keeps its order of transfer syntaxes but for putting the lossless ones first."""
        request = event.assoc.requestor.primitive
        assert request
        if not self.settings.allows(request.calling_ae_title, event.assoc.requestor.address):
            event.assoc.acse.send_reject(_PERMANENT, _BY_USER, _UNKNOWN_CALLER)
            self._refused(event, "the sender is not in allowed_senders")
            event.assoc.kill()
            return
        for context in request.presentation_context_definition_list:
            context.transfer_syntax.sort(key=lambda syntax: (syntax not in LOSSLESS, syntax not in LOSSY + LOSSLESS))

    def rejected(self, event: Event) -> None:
        self._refused(event, "max_associations is reached")

    def fragment(self, event: Event) -> None:
        """Lets an object past the limit run through without keeping it, so that its sender gets an answer."""
        message = event.assoc.dimse.message
        if message and message.data_set and message.data_set.tell() > MAX_OBJECT_BYTES:
            self.overflowed.add(event.assoc)
        if message and message.data_set and event.assoc in self.overflowed:
            message.data_set.seek(0)
            message.data_set.truncate()

    def store(self, event: Event) -> int:
        assert isinstance(event.request, C_STORE)
        assert event.request.DataSet is not None
        body, sender = event.request.DataSet.getvalue(), _sender(event)
        try:
            if event.assoc in self.overflowed or len(body) > MAX_OBJECT_BYTES:
                self.overflowed.discard(event.assoc)
                raise RefusedError(TOO_LARGE)
            arrival = Arrival(bytes(128) + b"DICM" + encode_file_meta(event.file_meta), body)
            outcome = self.intake.accept(arrival, Source(sender, sender, Lane.LIVE, sender.rpartition("@")[0]))
        except Exception as error:
            self._refused(event, str(error) if isinstance(error, RefusedError) else type(error).__name__)
            return OUT_OF_RESOURCES
        log.info(outcome.value, extra={"sender": sender, "bytes": len(body)})
        self.on_stored()
        return SUCCESS

    def _refused(self, event: Event, reason: str) -> None:
        log.error("refused", extra={"sender": _sender(event), "reason": reason})
        self.intake.note_refusal(_sender(event), reason)


def _sender(event: Event) -> str:
    request = event.assoc.requestor.primitive
    return f"{clean(request.calling_ae_title) if request else ''}@{event.assoc.requestor.address}"


def bind_address(settings: Settings) -> str:
    """The address to listen on. Any but this machine's own needs an allow-list."""
    address = str(min(socket.getaddrinfo(settings.host, None))[4][0])
    if not (ip_address(address).is_loopback or settings.allowed_senders):
        raise ScreeningError(f"listening on {settings.host} needs the setting allowed_senders, such as PACS@10.0.0.5")
    return address


@contextmanager
def listening(settings: Settings, intake: Intake, on_stored: Callable[[], None]) -> Iterator[None]:
    """Serves on background threads. Any called AE title and any storage class is accepted: a refusal loses a film."""
    _config.UNRESTRICTED_STORAGE_SERVICE = True
    _config.LOG_HANDLER_LEVEL = "none"
    _config.VALIDATORS["UI"] = lambda _value: (True, "")
    entity = AE(settings.ae_title)
    entity.add_supported_context(Verification)
    entity.maximum_pdu_size, entity.maximum_associations = PDU_BYTES, settings.max_associations
    entity.acse_timeout, entity.network_timeout = 10, IDLE_SECONDS
    handlers = _Handlers(settings, intake, on_stored)
    bindings: list[Any] = [
        (evt.EVT_CONN_OPEN, tune_connection),
        (evt.EVT_REQUESTED, handlers.requested),
        (evt.EVT_REJECTED, handlers.rejected),
        (evt.EVT_PDU_RECV, handlers.fragment),
        (evt.EVT_C_STORE, handlers.store),
    ]
    try:
        server = entity.start_server((bind_address(settings), settings.port), False, tls_context(settings), bindings)
    except OSError as error:
        raise ScreeningError(f"cannot listen on {settings.host}:{settings.port}: {error.strerror}") from error
    assert server
    assert server.socket
    server.socket.listen(settings.max_associations)
    log.info("listening", extra={"host": settings.host, "port": settings.port, "ae_title": settings.ae_title})
    try:
        yield
    finally:
        entity.shutdown()
