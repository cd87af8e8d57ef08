"""Ends a service within 30 seconds of SIGTERM or SIGINT, whatever it is doing.

Python runs a signal handler on the main thread alone, and does not wake that thread when the
kernel hands the signal to another. So a thread of our own waits on Python's wake-up pipe, which is
written wherever the signal lands.

To end abruptly loses nothing: a film is acknowledged only when it is on the disk, and every change
to the database is one transaction.
"""

import faulthandler
import logging
import os
import signal
import threading
import time

log = logging.getLogger(__name__)
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
DEADLINE_SECONDS = 26


def end_at_once_on_signal() -> None:
    """Ends the process on either signal, until a server puts its own handlers in place."""
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: os._exit(0))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)


class StopSignal:
    """Listens for the signals. Make it on the main thread, before anything that takes time."""

    def __init__(self) -> None:
        self.requested = threading.Event()
        self._has_work_in_hand = False
        self._nowhere = os.open(os.devnull, os.O_WRONLY)
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        threading.Thread(target=self._listen, args=(reader,), name="stop", daemon=True).start()

    def allow_time_to_finish(self) -> None:
        """From now on a signal sets `requested`. Until now it ended the process at once."""
        self._has_work_in_hand = True

    def _listen(self, reader: int) -> None:
        while os.read(reader, 1)[0] not in STOP_SIGNALS:
            pass
        if not self._has_work_in_hand:
            os._exit(0)
        # This timer needs neither Python's lock nor a log that can be written. It exits with 1.
        faulthandler.dump_traceback_later(DEADLINE_SECONDS, exit=True, file=self._nowhere)
        self.requested.set()
        log.info("stopping")
        time.sleep(DEADLINE_SECONDS - 1)
        log.error("not stopped in time; ending now")
