"""The rosters that wait for confirmation. They are held in memory alone, and never for long."""

import secrets
import threading
from dataclasses import dataclass

from screening.programme.roster_preview import Preview

KEPT_MINUTES = 30


@dataclass(frozen=True)
class Waiting:
    """A preview, and the token by which a form says that it is the one that its user saw."""

    token: str
    preview: Preview
    timer: threading.Timer


class Previews:
    """Each account's latest preview. No one else can reach it."""

    def __init__(self, kept_seconds: float = KEPT_MINUTES * 60) -> None:
        self.kept_seconds = kept_seconds
        self._lock = threading.Lock()
        self._waiting: dict[int, Waiting] = {}

    def keep(self, account_id: int, preview: Preview) -> None:
        """Holds a preview in place of the account's earlier one, until its time is up."""
        token = secrets.token_urlsafe()
        timer = threading.Timer(self.kept_seconds, self.take, (account_id, token))
        timer.daemon = True
        with self._lock:
            earlier = self._waiting.get(account_id)
            self._waiting[account_id] = Waiting(token, preview, timer)
        timer.start()
        if earlier:
            earlier.timer.cancel()

    def of(self, account_id: int) -> Waiting | None:
        """What waits for an account."""
        return self._waiting.get(account_id)

    def take(self, account_id: int, token: str) -> Preview | None:
        """Gives up the account's preview, if it is still the one with this token."""
        with self._lock:
            waiting = self._waiting.get(account_id)
            if waiting is None or waiting.token != token:
                return None
            del self._waiting[account_id]
        waiting.timer.cancel()
        return waiting.preview
