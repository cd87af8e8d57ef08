"""What the child processes of a service share: how they start, and how they end."""

import multiprocessing
import os
import signal
import threading
from multiprocessing.process import BaseProcess

from screening.logs import start_logging

SPAWN = multiprocessing.get_context("spawn")
_GRACE_SECONDS = 20


def begin_as_child() -> None:
    """Called first in a child, which from then on logs as its parent does, and ends with it."""
    # Ctrl-C must reach the parent alone, which then stops the child in good order.
    os.setpgrp()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    start_logging()


def ask_to_end(child: BaseProcess) -> None:
    """Sends a child SIGTERM, and gives it time to finish what it has in hand."""
    child.terminate()
    if child.pid and child.is_alive():
        # A process that was stopped by a signal hears no other until it is continued.
        os.kill(child.pid, signal.SIGCONT)
    child.join(_GRACE_SECONDS)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
