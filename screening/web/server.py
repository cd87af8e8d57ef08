"""Runs the station under Gunicorn: one process with threads, which its master restarts."""

import logging
import os
import socket
import struct
from typing import Any

from flask import Flask
from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger

from screening.errors import ScreeningError
from screening.settings import Settings
from screening.store.database import Database
from screening.web.app import create_app
from screening.web.exposure import SILENCE_SECONDS, listening_address, own_url, tls_context

log = logging.getLogger(__name__)
NICENESS = 3
"""How far the station's CPU priority is below the listener's, so that it never delays a film."""
_THREADS = 32
_GRACE_SECONDS = 10
_FROZEN_SECONDS = 120
_KEEP_ALIVE_SECONDS = 30


class _ServiceLog(Logger):  # type: ignore[misc]
    """Sends Gunicorn's errors to the service's log, without the requests that they quote."""

    def setup(self, cfg: Any) -> None:
        self.loglevel = logging.ERROR
        self.error_log.setLevel(self.loglevel)
        self.error_log.propagate = True

    def exception(self, msg: str, *_quoted: object, **_options: object) -> None:
        self.error_log.exception(msg)


class _Server(BaseApplication):  # type: ignore[misc]
    """Gunicorn, with its options from our settings alone."""

    def __init__(self, settings: Settings, listener: socket.socket) -> None:
        self._settings = settings
        self._descriptor = listener.detach()
        super().__init__()

    def load_config(self) -> None:
        tls = tls_context(self._settings)
        options = {
            "bind": f"fd://{self._descriptor}",
            "workers": 1,
            "worker_class": "gthread",
            "threads": _THREADS,
            "timeout": _FROZEN_SECONDS,
            "graceful_timeout": _GRACE_SECONDS,
            "keepalive": _KEEP_ALIVE_SECONDS,
            "umask": 0o077,
            "logger_class": _ServiceLog,
            "control_socket_disable": True,
            # The application decides which proxies to believe.
            "forwarded_allow_ips": "",
        }
        if tls:
            options["certfile"] = str(self._settings.web_tls_certificate)
            options["ssl_context"] = lambda _config, _default: tls
        for name, value in options.items():
            self.cfg.set(name, value)

    def load(self) -> Flask:
        """Makes the application. It is called after the fork, as a `Database` must be made."""
        return create_app(self._settings, Database(self._settings, create=False))


def run_station(settings: Settings) -> None:
    """Serves the station until SIGTERM or SIGINT, and then ends the process."""
    listener = _listen(settings)
    os.nice(NICENESS)
    log.info("reading station listening", extra={"url": own_url(settings)})
    _Server(settings, listener).run()


def _listen(settings: Settings) -> socket.socket:
    address = listening_address(settings)
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        listener = socket.create_server(
            (address, settings.web_port), family=family, dualstack_ipv6=address == "::"
        )
    except OSError as error:
        raise ScreeningError(
            f"the reading station cannot listen on {address}:{settings.web_port} "
            f"({os.strerror(error.errno or 0)}): stop what is there, or change web_host or web_port"
        ) from error
    # Each connection inherits these. Gunicorn's threads have no limit of their own.
    silence = struct.pack("ll", SILENCE_SECONDS, 0)
    for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
        listener.setsockopt(socket.SOL_SOCKET, option, silence)
    return listener
