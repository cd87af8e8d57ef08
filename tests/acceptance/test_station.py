"""The reading station as a service: `screening web`, and `screening serve` once it has accounts."""

import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser import PASSWORD
from tests.servers import is_open, tool, wait_until


def add_account(site, name="Dr Chen", role="physician"):
    site.run("user", "add", name, "--role", role, "--password-stdin", stdin=f"\ufeff{PASSWORD}\r\n")


def sign_in(page, url):
    page.goto(f"{url}/account", timeout=0)
    page.get_by_label("Name").fill("dr chen")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def test_web_over_tls(site, browser, tmp_path):
    pem = tmp_path / "station.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=station"
    command = [tool("openssl"), *request.split(), "-keyout", pem, "-out", pem]
    subprocess.run(command, check=True, capture_output=True)
    site.settings["web_tls_certificate"] = pem
    add_account(site)
    station = site.start("web")
    address = ("127.0.0.1", site.web_port)

    with (
        socket.create_connection(address) as stalled,
        socket.create_connection(address) as plain,
        browser.new_context(ignore_https_errors=True) as context,
    ):
        stalled.sendall(b"\x16")
        plain.sendall(b"GET /?worker=Arden HTTP/1.1\r\nHost: localhost\r\n\r\n")
        sign_in(context.new_page(), f"https://127.0.0.1:{site.web_port}")
        assert [(each["name"], each["secure"]) for each in context.cookies()] == [
            ("__Host-screening", True)
        ]
    assert "change web_host or web_port" in site.run("web", code=1).stderr
    assert station.stop() == 0
    assert not is_open(site.web_port)
    events = [json.loads(line)["event"] for line in station.log.read_text().splitlines()]
    assert events == ["reading station listening"]


@pytest.mark.parametrize("command", ["web", "serve"])
def test_no_service_puts_the_station_on_the_network_unencrypted(site, command):
    site.settings["web_host"] = "0.0.0.0"
    assert "set web_tls_certificate for TLS" in site.run(command, code=1).stderr


def test_serve_runs_the_station_from_the_first_account_on(site, browser):
    daemon = site.start("serve")
    assert not is_open(site.web_port)
    add_account(site)

    def station_pid(count):
        wait_until(lambda: len(daemon.events("reading station listening")) == count, "the station")
        return daemon.events("reading station started")[-1]["pid"]

    first = station_pid(1)
    own_niceness = os.getpriority(os.PRIO_PROCESS, daemon.child.pid)
    assert os.getpriority(os.PRIO_PROCESS, first) > own_niceness
    with browser.new_page() as page:
        sign_in(page, f"http://127.0.0.1:{site.web_port}")
        os.killpg(first, signal.SIGKILL)
        second = station_pid(2)
        assert page.reload(timeout=0).url.endswith("/account")
    assert daemon.stop() == 0
    assert not Path(f"/proc/{second}").exists()
    assert not is_open(site.web_port)
