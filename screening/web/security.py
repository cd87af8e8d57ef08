"""The checks that every request passes, and the headers that every response carries."""

import hmac
from contextlib import ExitStack
from http import HTTPStatus
from ipaddress import ip_address
from urllib.parse import urlsplit

from flask import Flask, abort, g, redirect, request, url_for
from werkzeug import Response

from screening.programme import sessions
from screening.store import audit
from screening.web import context
from screening.web.access import access_to
from screening.web.errors import is_fetch, refuse

_SAFE_METHODS = ("GET", "HEAD")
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


def protect(app: Flask) -> None:
    """Puts the checks before every route of an application, and the headers after."""
    app.before_request(_check_host)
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


def _check_host() -> None:
    """Refuses a name that is not ours, by which another site's page could reach the station."""
    try:
        name = urlsplit(f"//{request.host}").hostname or ""
    except ValueError:
        name = ""
    settings = context.settings()
    own_names = {each.lower() for each in ("localhost", settings.web_host, *settings.web_names)}
    if name not in own_names and not _is_address(name):
        refuse(HTTPStatus.MISDIRECTED_REQUEST, "error.unknown_host")


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True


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
