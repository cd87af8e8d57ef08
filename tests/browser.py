"""Fixtures for the reading station: its accounts, Flask's client, and Chromium on a real socket."""

import logging
import os
import re
import threading
from pathlib import Path

import pytest
from argon2 import PasswordHasher, profiles
from flask.testing import FlaskClient
from playwright.sync_api import expect, sync_playwright
from werkzeug.serving import make_server

from screening.programme import accounts
from screening.rules.accounts import Role
from screening.store.accounts import named
from screening.web.app import create_app
from tests.servers import tool

PASSWORD = "six zones, two lungs"
NAMES = {"admin": "Ada Admin", "physician": "Dr Chen", "reader": "Dr Li", "clerk": "Kim Clerk"}
LAPTOP = {"width": 1366, "height": 768}
LARGE_MONITOR = {"width": 2560, "height": 1440}
_PATIENCE_MS = 90_000
"""It only keeps a broken test from hanging; it measures nothing."""


class Client(FlaskClient):
    """Sends the CSRF token with each form, as a page does. `fetch` calls as a script does."""

    token = None

    def post(self, *arguments, data=None, **options):
        if "json" in options:
            return self.fetch(*arguments, method="POST", **options)
        return super().post(*arguments, data={"csrf_token": self.token, **(data or {})}, **options)

    def fetch(self, *arguments, headers=(), **options):
        headers = {"X-CSRF-Token": self.token, **dict(headers)}
        return self.open(*arguments, headers=headers, **options)

    def renew_token(self):
        self.token = re.search('"csrf-token" content="(.*?)"', self.get("/no-such-page").text)[1]

    def sign_in(self, name, password=PASSWORD, **options):
        response = self.post("/sign-in", data={"name": name, "password": password}, **options)
        self.renew_token()
        return response


@pytest.fixture
def cheap_hashes(monkeypatch):
    monkeypatch.setattr(accounts, "HASHER", PasswordHasher.from_parameters(profiles.CHEAPEST))


@pytest.fixture
def web_settings():
    """Further settings for the station. Override or parametrize it."""
    return {}


@pytest.fixture
def web_app(settings, database, web_settings, cheap_hashes):
    given = settings.model_dump(exclude_unset=True)
    app = create_app(type(settings)(**given | web_settings), database)
    app.test_client_class = Client
    return app


@pytest.fixture
def account_of(database, cheap_hashes):
    """Gives the account with a role, and adds it the first time."""

    def account_of(role, name=None):
        name = name or NAMES[role]
        with database.transaction() as connection:
            account = named(connection, name)
        return account or accounts.add(database, name, Role(role), PASSWORD)

    return account_of


@pytest.fixture
def client_as(web_app, account_of):
    """Gives a new client that is signed in with a role, or with None is not."""

    def client_as(role, name=None):
        client = web_app.test_client()
        client.renew_token()
        if role:
            assert client.sign_in(account_of(role, name).name).status_code == 303
        return client

    return client_as


@pytest.fixture(scope="session")
def browser():
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=tool("chromium"))


@pytest.fixture
def station_url(web_app):
    """The address of the test's station, which is served from a thread."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, web_app, threaded=True)
    thread = threading.Thread(target=server.serve_forever, args=(0.02,))
    thread.start()
    yield f"http://127.0.0.1:{server.port}"
    server.shutdown()
    thread.join()


@pytest.fixture
def page_as(browser, station_url, client_as):
    """Gives a blank page in a browser of its own, signed in with a role or with None not at all.

    The test fails on a script's error, a breach of the content security policy, a request to
    another server, or a status of 400 or more that is not in the page's `expected_statuses`.
    """
    contexts = []
    faults = []

    def page_as(role, name=None, *, language="en", viewport=LAPTOP):
        cookies = {
            "screening": client_as(role, name).get_cookie("screening").value,
            "screening_language": language,
        }
        context = browser.new_context(base_url=station_url, viewport=viewport)
        contexts.append(context)
        context.set_default_timeout(_PATIENCE_MS)
        context.add_cookies(
            [{"name": n, "value": v, "url": station_url} for n, v in cookies.items()]
        )
        page = context.new_page()
        _watch(page, station_url, faults)
        return page

    yield page_as
    for context in contexts:
        context.close()
    assert faults == []


def _watch(page, station_url, faults):
    page.expected_statuses = set()

    def on_console(message):
        status = re.search(r"responded with a status of (\d+)", message.text)
        if message.type == "error" and not (status and int(status[1]) in page.expected_statuses):
            faults.append(f"{message.text} at {message.location['url']}")

    def on_request(request):
        if not request.url.startswith(station_url):
            faults.append(f"a request to {request.url}")

    page.on("console", on_console)
    page.on("request", on_request)
    page.on("pageerror", lambda error: faults.append(str(error)))


def assert_accessible(page):
    """Checks the page as it now stands with axe-core's rules, WCAG 2 A and AA among them."""
    script = os.environ.get("SCREENING_TEST_AXE") or pytest.fail("use tests/with-servers")
    if not page.evaluate("'axe' in window"):
        page.evaluate(Path(script).read_text(encoding="utf-8"))
    found = page.evaluate("axe.run({preload: false, resultTypes: ['violations']})")
    violations = [
        (rule["id"], node["html"], node["failureSummary"])
        for rule in found["violations"]
        for node in rule["nodes"]
    ]
    assert not violations, violations
