"""Names of accounts, the wait after failures, and where the station may listen."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from screening.errors import ScreeningError
from screening.rules.accounts import Attempt, name_key, wait_before
from screening.settings import Settings
from screening.web.exposure import listening_address
from tests.peers import make_certificate

NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)


def wait_s(failures, after=0):
    attempt = Attempt(NOON + timedelta(seconds=after), "chen", "desk")
    return wait_before(attempt, [Attempt(NOON, *each) for each in failures]).total_seconds()


@pytest.mark.parametrize("name", ["dr chen", "DRCHEN", " Dr.\u3000Chen", "\uff24\uff52 Chen"])
def test_case_width_and_spaces_make_no_other_name(name):
    assert name_key(name) == name_key("Dr Chen") != name_key("Chen")


def test_the_wait_doubles_up_to_five_minutes():
    waits = [wait_s([("chen", "desk")] * count) for count in range(14)]
    assert waits == [0, 0, 0, 0, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]


def test_guesses_from_many_machines_and_at_many_names_are_slowed():
    assert [wait_s([("chen", n) for n in range(count)]) for count in (10, 11)] == [0, 2]
    assert [wait_s([(n, "desk") for n in range(count)]) for count in (30, 31)] == [0, 2]
    assert wait_s([("li", "ward")] * 100) == 0


@given(st.lists(st.tuples(st.sampled_from(["chen", "li"]), st.sampled_from(["desk", "ward"]))))
def test_no_one_is_locked_out_for_good(failures):
    assert wait_s(failures * 10, after=300) == 0


def test_another_address_than_loopback_needs_tls_or_a_proxy(tmp_path):
    pem, key = make_certificate(tmp_path, "station")
    assert listening_address(Settings()) == "127.0.0.1"
    for host in ("0.0.0.0", "::", "192.0.2.7"):
        with pytest.raises(ScreeningError, match="unencrypted"):
            listening_address(Settings(web_host=host))
        for guard in (
            {"web_proxies": "192.0.2.1"},
            {"web_tls_certificate": pem, "web_tls_key": key},
        ):
            assert listening_address(Settings(web_host=host, **guard)) == host
    with pytest.raises(ScreeningError, match="must be PEM files"):
        listening_address(Settings(web_tls_certificate=pem))
    with pytest.raises(ScreeningError, match="needs the setting web_tls_certificate"):
        listening_address(Settings(web_tls_key=key))


@pytest.mark.parametrize(
    "url",
    [
        "javascript:alert(1)",
        "pacs/view",
        "https://{patient_id}/",
        "https://pacs/{name}",
        "https://pacs/{}",
        "https://pacs/{patient_id!r}",
        "https://pacs/{patient_id",
    ],
)
def test_a_link_to_the_pacs_has_known_gaps_alone(url):
    assert Settings(pacs_viewer_url="https://pacs:8042/view?study={study_instance_uid}")
    with pytest.raises(ValidationError, match="pacs_viewer_url"):
        Settings(pacs_viewer_url=url)
