"""The checks that every request passes, and the headers that every response carries."""

import hmac
from collections.abc import Iterable
from contextlib import ExitStack
from http import HTTPStatus
from urllib.parse import urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Flask, abort, g, redirect, request, url_for
from werkzeug import Response
from werkzeug.middleware.proxy_fix import ProxyFix

from screening.programme import sessions
from screening.settings import Settings
from screening.store import audit
from screening.web import context, exposure
from screening.web.access import access_to
from screening.web.errors import is_fetch, refuse

_SAFE_METHODS = ("GET", "HEAD")
_PEER = "screening.peer"
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "form-action 'self'",
    "base-uri 'none'",
    "frame-ancestors 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Permissions-Policy": "camera=(), geolocation=(), microphone=()",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_ONLY_HTTPS_FOR_A_YEAR = "max-age=31536000"


def protect(app: Flask, settings: Settings) -> None:
    """Puts the checks before every route of an application, and the headers after."""
    wrapped = _believing_proxies(app.wsgi_app, settings)
    app.wsgi_app = wrapped  # type: ignore[method-assign,assignment]
    app.before_request(_check_origin)
    app.before_request(_admit)
    app.after_request(_finish)
    app.teardown_request(_stop_acting)


def csrf_token() -> str:
    """What an unsafe request must repeat, to show that it comes from one of our pages.

    It follows from the browser's cookie, which no other site can read.
    """
    if not _token():
        give_token(sessions.new_token())
    return hmac.new(_token().encode(), b"csrf", "sha256").hexdigest()


def give_token(token: str) -> None:
    """Has the response replace the browser's token."""
    g.new_token = token


def _cookie_name() -> str:
    """Browsers let no other host set a cookie with the prefix, but take it only over TLS."""
    return "__Host-screening" if request.is_secure else "screening"


def _token() -> str:
    return str(g.get("new_token") or request.cookies.get(_cookie_name(), ""))


def _believing_proxies(application: WSGIApplication, settings: Settings) -> WSGIApplication:
    """Takes the browser's address, scheme and host from a declared proxy, and from no one else."""
    behind_proxy = ProxyFix(application, x_for=1, x_proto=1, x_host=1)

    def choose(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        environ[_PEER] = environ["REMOTE_ADDR"]
        chosen = behind_proxy if exposure.is_proxy(settings, environ[_PEER]) else application
        return chosen(environ, start_response)

    return choose


def _check_origin() -> None:
    """Refuses a peer that should have come through the proxy, and a name that is not ours."""
    if not exposure.may_connect(context.settings(), request.environ[_PEER]):
        refuse(HTTPStatus.FORBIDDEN, "error.unencrypted")
    try:
        name = urlsplit(f"//{request.host}").hostname or ""
    except ValueError:
        name = ""
    if not exposure.is_own_name(context.settings(), name):
        refuse(HTTPStatus.MISDIRECTED_REQUEST, "error.unknown_host")


def _admit() -> Response | None:
    """Finds who is calling, and lets them through only if the route allows it."""
    if request.endpoint == "static":
        return None
    _resume_session()
    if request.endpoint is None:
        return None
    access = access_to(request.endpoint)
    if not access.is_public:
        if context.signed_in() is None:
            return _ask_to_sign_in()
        if context.account().role not in access.roles:
            abort(HTTPStatus.FORBIDDEN)
        if not access.admits(context.visitor()):
            refuse(HTTPStatus.FORBIDDEN, "error.blind")
    request.max_content_length = access.largest_request(context.settings())
    if request.method not in _SAFE_METHODS:
        _check_csrf()
    return None


def _resume_session() -> None:
    if not _token():
        return
    is_use = "X-Background" not in request.headers
    g.signed_in = sessions.resume(context.settings(), context.database(), _token(), is_use=is_use)
    if g.signed_in:
        g.acting = ExitStack()
        g.acting.enter_context(audit.acting_as(context.account().name))


def _stop_acting(_error: BaseException | None) -> None:
    g.pop("acting", ExitStack()).close()


def _ask_to_sign_in() -> Response:
    if is_fetch():
        abort(HTTPStatus.UNAUTHORIZED)
    if request.method in _SAFE_METHODS:
        wanted = request.full_path.removesuffix("?")
    else:
        wanted = urlsplit(request.referrer or "/").path
    target = url_for("entrance.sign_in_form", next=None if wanted == "/" else wanted)
    return redirect(target, HTTPStatus.SEE_OTHER)


def _check_csrf() -> None:
    is_from_our_page = request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"
    given = request.headers.get("X-CSRF-Token") or request.form.get("csrf_token", "")
    if not (is_from_our_page and hmac.compare_digest(given.encode(), csrf_token().encode())):
        refuse(HTTPStatus.BAD_REQUEST, "error.stale_form")


def _finish(response: Response) -> Response:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    if request.is_secure:
        response.headers["Strict-Transport-Security"] = _ONLY_HTTPS_FOR_A_YEAR
    if request.endpoint != "static":
        response.headers["Cache-Control"] = "no-store"
    if "new_token" in g:
        response.set_cookie(
            _cookie_name(), g.new_token, secure=request.is_secure, httponly=True, samesite="Lax"
        )
    if response.status_code < HTTPStatus.INTERNAL_SERVER_ERROR:
        context.keep_messages()
    return response
