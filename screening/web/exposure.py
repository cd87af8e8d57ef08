"""Where the station may be reached: on loopback, over TLS, or through a declared proxy."""

import socket
import ssl
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any

from screening.errors import ScreeningError
from screening.settings import Settings

SILENCE_SECONDS = 60
"""A browser that neither sends nor takes a byte for this long is dropped, to free its thread."""


class _ImpatientSocket(ssl.SSLSocket):
    """A TLS socket that never waits for ever, although the server asks it to."""

    def settimeout(self, value: float | None) -> None:
        super().settimeout(SILENCE_SECONDS if value is None else value)

    def setblocking(self, flag: Any) -> None:
        self.settimeout(None if flag else 0)


def listening_address(settings: Settings) -> str:
    """The address to listen on. Any address but loopback needs TLS or a declared proxy."""
    try:
        # The entries sort by address family, which puts IPv4 first.
        *_, socket_address = min(socket.getaddrinfo(settings.web_host, None))
    except (OSError, UnicodeError):
        raise ScreeningError(f"web_host {settings.web_host!r} is no known address") from None
    address = str(socket_address[0])
    if not (tls_context(settings) or settings.web_proxies or ip_address(address).is_loopback):
        raise ScreeningError(
            f"the reading station on {settings.web_host} would send passwords and films "
            "unencrypted: set web_tls_certificate for TLS, or web_proxies behind a TLS proxy"
        )
    return address


def tls_context(settings: Settings) -> ssl.SSLContext | None:
    """The station's TLS context, or None if it has no certificate."""
    if settings.web_tls_certificate is None:
        if settings.web_tls_key:
            raise ScreeningError("web_tls_key needs the setting web_tls_certificate too")
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.sslsocket_class = _ImpatientSocket
    try:
        context.load_cert_chain(settings.web_tls_certificate, settings.web_tls_key, password="")
    except OSError as error:
        raise ScreeningError(
            "cannot load the station's certificate and key, "
            f"which must be PEM files with no passphrase: {error}"
        ) from error
    return context


def own_url(settings: Settings) -> str:
    """Where a browser on this machine finds the station."""
    scheme = "https" if settings.web_tls_certificate else "http"
    host = f"[{settings.web_host}]" if ":" in settings.web_host else settings.web_host
    return f"{scheme}://{host}:{settings.web_port}/"


def is_proxy(settings: Settings, peer: str) -> bool:
    """Whether a connection comes from a declared proxy, whose word on the browser is believed."""
    return any(_address(peer) in network for network in settings.web_proxies)


def may_connect(settings: Settings, peer: str) -> bool:
    """Whether a peer is served. Without TLS, this machine and the declared proxies alone are."""
    is_encrypted = settings.web_tls_certificate is not None
    return is_encrypted or _address(peer).is_loopback or is_proxy(settings, peer)


def is_own_name(settings: Settings, name: str) -> bool:
    """Whether the station answers to a host's name.

    Another site can point a name of its own at the station, and so have its scripts call it. That
    cannot be done with an address, nor with a name that a certificate must vouch for.
    """
    if settings.web_tls_certificate and not settings.web_names:
        return True
    own_names = ("localhost", settings.web_host, *settings.web_names)
    return name in map(str.lower, own_names) or _is_address(name)


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True


def _address(peer: str) -> IPv4Address | IPv6Address:
    address = ip_address(peer)
    return getattr(address, "ipv4_mapped", None) or address
