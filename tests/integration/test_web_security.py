"""Sessions, slowed sign-in, and the checks that every request passes."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
from flask import request

from screening.errors import ScreeningError
from screening.programme import accounts, sessions
from screening.rules.accounts import Role
from screening.store import audit
from screening.store import sessions as stored_sessions
from screening.store.database import Database
from screening.store.tables import now
from screening.web import context
from screening.web.access import MEGABYTE, allow
from tests.browser import PASSWORD

on_sqlite = pytest.mark.parametrize("settings", ["sqlite"], indirect=True)


@pytest.fixture
def clock(monkeypatch):
    """Stops the sessions' clock, and gives a function that moves it."""
    present = [now()]
    for module in (sessions, stored_sessions):
        monkeypatch.setattr(module, "now", lambda: present[-1])
    return lambda **span: present.append(present[-1] + timedelta(**span))


def is_signed_in(client, **options):
    return client.fetch("/account", **options).status_code == 200


def audited(database):
    return [
        (row["actor"], row["action"], json.loads(row["detail"]))
        for row in audit.entries(database)
        if "sign" in row["action"]
    ]


def test_signing_in_and_out_is_audited_and_changes_the_token(client_as, account_of, database):
    account_of("physician")
    client = client_as(None)
    before = client.get_cookie("screening").value
    client.sign_in("Dr Chen", "not the password")
    client.sign_in("my password, in the wrong field")
    client.sign_in("\uff24\uff32  chen")
    cookie = client.get_cookie("screening")
    assert (cookie.value != before, cookie.http_only, cookie.same_site) == (True, True, "Lax")
    client.post("/sign-out")
    client.set_cookie("screening", cookie.value)
    assert not is_signed_in(client)
    here = {"address": "127.0.0.1"}
    assert audited(database) == [
        ("station", "sign_in_failed", {"account": "Dr Chen", **here}),
        ("station", "sign_in_failed", {"account": None, **here}),
        ("account:Dr Chen", "signed_in", here),
        ("account:Dr Chen", "signed_out", {}),
    ]
    assert "@" in audit.local_user()


def test_failures_slow_any_name_alike(client_as, account_of, database, clock):
    account_of("physician")
    accounts.disable(database, account_of("reader"))
    client = client_as(None)

    def answers(name):
        replies = [client.sign_in(name, "a guess") for _ in range(5)]
        return [
            (r.status_code, r.headers.get("Retry-After"), r.text.replace(name, "")) for r in replies
        ]

    known = answers("Dr Chen")
    assert [reply[:2] for reply in known] == [*[(422, None)] * 4, (429, "2")]
    assert answers("Dr Nobody") == answers("Dr Li") == known
    assert client.sign_in("Dr Chen").status_code == 429
    clock(seconds=2)
    assert client.sign_in("Dr Li").status_code == 422
    assert client.sign_in("Dr Chen").status_code == 303
    assert client.sign_in("Dr Chen", "a slip").status_code == 422


def test_guesses_made_at_once_on_several_connections_are_slowed(settings, account_of, clock):
    account_of("physician")

    def guess(_):
        with closing(Database(settings)) as own, pytest.raises(ScreeningError) as refusal:
            sessions.sign_in(settings, own, "Dr Chen", "a guess", "127.0.0.1")
        return refusal.type

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(guess, range(12))).count(sessions.WrongPasswordError) == 4


def test_a_session_ends_when_idle_however_often_its_page_polls(client_as, clock):
    client = client_as("reader")
    for _ in range(2):
        clock(minutes=29)
        assert is_signed_in(client)
    clock(minutes=29)
    assert is_signed_in(client, headers={"X-Background": "1"})
    clock(minutes=2)
    assert client.fetch("/account").status_code == 401
    assert client.get("/account").location == "/sign-in?next=/account"


def test_a_session_ends_after_twelve_hours_or_when_the_clock_is_set_back(client_as, clock):
    client = client_as("reader")
    states = []
    for _ in range(25):
        clock(minutes=29)
        states.append(is_signed_in(client))
    assert states == [*[True] * 24, False]
    client = client_as("reader")
    clock(days=-1)
    assert not is_signed_in(client)


@pytest.mark.parametrize("command", ["disable", "sign-out"])
def test_the_command_line_revokes_sessions(client_as, screening, command):
    first, second, colleague = map(client_as, ("reader", "reader", "physician"))
    screening(f"user {command} 'dr li'")
    screening("user enable 'dr li'")
    assert list(map(is_signed_in, (first, second, colleague))) == [False, False, True]


@on_sqlite
def test_a_password_that_is_changed_during_its_check_opens_nothing(
    client_as, account_of, database, monkeypatch
):
    account = account_of("reader")

    def check_slowly(*arguments):
        accounts.set_password(database, account, "another password")
        return accounts.is_password(*arguments)

    monkeypatch.setattr(sessions, "is_password", check_slowly)
    assert client_as(None).sign_in("Dr Li").status_code == 422


@on_sqlite
def test_an_unsafe_request_needs_its_own_browsers_token(client_as):
    client = client_as("reader")
    for token in ("", "错", client_as("reader").token):
        assert client.post("/sign-out", data={"csrf_token": token}).status_code == 400
    assert client.post("/sign-out", headers={"Sec-Fetch-Site": "same-site"}).status_code == 400
    assert is_signed_in(client)
    client.delete_cookie("screening")
    assert client.sign_in("Dr Li").status_code == 400


@on_sqlite
def test_signing_in_leads_to_our_own_pages_alone(client_as, account_of):
    account_of("reader")
    client = client_as(None)
    foreign = ["//example.org", "/\\example.org", "https://example.org", "/\t/example.org", "/a\n"]
    for wanted, reached in {"/account?a=1": "/account?a=1", **dict.fromkeys(foreign, "/")}.items():
        assert client.sign_in("Dr Li", query_string={"next": wanted}).location == reached


@on_sqlite
def test_every_answer_has_the_policy_and_only_static_files_are_cached(client_as):
    client = client_as("reader")
    for path in ("/", "/account", "/accounts", "/missing", "/static/station.css"):
        with client.get(path) as response:
            policy = response.headers["Content-Security-Policy"]
            assert policy.startswith("default-src 'none'")
            assert "unsafe" not in policy
            assert response.cache_control.no_store is not path.startswith("/static")


@on_sqlite
@pytest.mark.parametrize("web_settings", [{"web_names": "Xray.Clinic.example"}])
def test_an_unknown_host_name_is_refused(client_as):
    client = client_as(None)
    statuses = {
        "xray.clinic.example": 200,
        "localhost:8480": 200,
        "[::1]:8480": 200,
        "127.0.0.1.other.example": 421,
        "[": 421,
    }
    assert {
        host: client.get("/sign-in", headers={"Host": host}).status_code for host in statuses
    } == statuses


@on_sqlite
@pytest.mark.parametrize("web_settings", [{"web_proxies": "192.0.2.0/30"}])
def test_a_declared_proxy_alone_is_believed(client_as, account_of, database):
    account_of("reader")
    told = {"X-Forwarded-For": "203.0.113.9, 198.51.100.4", "X-Forwarded-Proto": "https"}
    client = client_as(None)
    assert "Strict-Transport-Security" not in client.sign_in("Dr Li", headers=told).headers

    client = client_as(None)
    client.environ_base.update(
        REMOTE_ADDR="192.0.2.1",
        **{f"HTTP_{name.upper().replace('-', '_')}": value for name, value in told.items()},
    )
    client.renew_token()
    assert "Strict-Transport-Security" in client.sign_in("Dr Li").headers
    assert client.get_cookie("__Host-screening").secure
    assert [detail["address"] for *_, detail in audited(database)] == ["127.0.0.1", "198.51.100.4"]

    client.environ_base["REMOTE_ADDR"] = "192.0.2.77"
    assert client.get("/sign-in").status_code == 403


@on_sqlite
def test_a_route_that_declares_nothing_admits_no_one(web_app, client_as):
    web_app.add_url_rule("/forgotten", "forgotten", lambda: "secret")
    assert [client_as(role).fetch("/forgotten").status_code for role in (None, *Role)] == [
        401,
        *[403] * len(Role),
    ]


@on_sqlite
def test_a_body_past_its_routes_limit_is_refused(web_app, client_as):
    @web_app.post("/upload")
    @allow(Role.CLERK, upload_mb=lambda _: 2)
    def upload():
        return str(len(request.get_data()))

    client = client_as("clerk")
    assert client.post("/account", data={"current": "x" * MEGABYTE}).status_code == 413
    assert client.fetch("/upload", method="POST", data=bytes(2 * MEGABYTE)).status_code == 200
    refusal = client.fetch("/upload", method="POST", data=bytes(2 * MEGABYTE + 1))
    assert (refusal.status_code, "The limit is 2 MB" in refusal.json["error"]) == (413, True)


def test_a_failure_tells_neither_the_log_nor_the_page_what_it_held(web_app, client_as, caplog):
    @web_app.get("/broken/<kind>")
    @allow(Role.CLERK)
    def broken(kind):
        if kind == "database":
            with context.database().transaction() as connection:
                connection.exec_driver_sql("SELECT * FROM missing")
        raise {"own": KeyError, "users": ScreeningError}[kind]("no worker W41 <b>")

    client = client_as("clerk")
    with caplog.at_level(logging.INFO):
        replies = [client.get(f"/broken/{kind}") for kind in ("own", "database", "users")]
    assert [reply.status_code for reply in replies] == [500, 503, 422]
    assert "W41" not in replies[0].text
    assert "No worker W41 &lt;b&gt;." in replies[2].text
    assert [(each.getMessage(), each.page) for each in caplog.records] == [
        ("page failed", "broken")
    ] * 2


@on_sqlite
def test_neither_a_token_nor_a_password_is_stored(client_as, settings):
    client = client_as("reader")
    client.sign_in(PASSWORD, PASSWORD)
    stored = b"".join(path.read_bytes() for path in settings.home.glob("screening.db*"))
    assert b"$argon2id$" in stored
    for secret in (PASSWORD, client.get_cookie("screening").value):
        assert secret.encode() not in stored
