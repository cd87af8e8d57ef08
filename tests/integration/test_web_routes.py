"""Calls every route as each role, as a blind reader and as no one."""

import pytest
from flask import url_for

from screening.programme import accounts
from screening.rules.accounts import Role
from tests.findings import screened
from tests.programme import set_dust

ANYONE = "no_one blind reader physician clerk admin"
SIGNED_IN = "blind reader physician clerk admin"
READERS = "blind reader physician"
OFFICE = "physician clerk admin"
WHO_MAY = {
    "GET static": ANYONE,
    "GET entrance.sign_in_form": ANYONE,
    "POST entrance.sign_in": ANYONE,
    "POST entrance.choose_language": ANYONE,
    "GET entrance.home": SIGNED_IN,
    "GET own_account.show_own": SIGNED_IN,
    "POST own_account.set_own_password": SIGNED_IN,
    "GET accounts.index": "admin",
    "POST accounts.add": "admin",
    "GET accounts.show": "admin",
    "POST accounts.set_role": "admin",
    "POST accounts.set_password": "admin",
    "POST accounts.disable": "admin",
    "POST accounts.enable": "admin",
    "POST accounts.sign_out": "admin",
    "POST accounts.link": "admin",
    "GET worklist.show": READERS,
    "POST worklist.show": READERS,
    "POST worklist.read_next": READERS,
    "GET study.show": READERS,
    "POST study.keep_open": READERS,
    "POST study.close": READERS,
    "POST study.skip": READERS,
    "POST study.save_draft": READERS,
    "POST study.sign": READERS,
    "POST study.withdraw": READERS,
    "GET study.in_pacs": "reader physician",
    "GET films.pixels": READERS,
    "POST films.viewed": READERS,
    "GET films.marks": "reader physician",
    "GET films.standard": READERS,
    "GET recalls.show": OFFICE,
    "POST recalls.download": OFFICE,
    "GET recalls.events": OFFICE,
    "POST recalls.download_events": OFFICE,
    "GET people.search_form": OFFICE,
    "POST people.search": OFFICE,
    "GET people.show": OFFICE,
    "POST people.add_event": OFFICE,
    "POST people.letter": OFFICE,
    "POST people.classification": OFFICE,
    "GET conflicts.show": OFFICE,
    "GET conflicts.study": OFFICE,
    "POST conflicts.study": OFFICE,
    "POST conflicts.settle": OFFICE,
    "GET roster.show": OFFICE,
    "POST roster.attendance": OFFICE,
    "POST roster.upload": OFFICE,
    "GET roster.preview": OFFICE,
    "POST roster.read_again": OFFICE,
    "POST roster.bad_rows": OFFICE,
    "POST roster.discard": OFFICE,
    "POST roster.confirm": OFFICE,
    "GET uploads.form": OFFICE,
    "POST uploads.take": OFFICE,
    "GET overview.show": OFFICE,
    "GET overview.service": OFFICE,
    "GET overview.agreement": "physician admin",
    "POST overview.download_quality": "physician admin",
    # These two change the session that calls them, so they come last.
    "POST worklist.go_blind": READERS,
    "POST entrance.sign_out": ANYONE,
}
OTHER_ARGUMENTS = {"filename": "station.css", "language": "en", "by": "worker"}


def url_of(app, route, number):
    """The route's URL, with this number for each row that it names."""
    endpoint = route.split()[1]
    [rule] = app.url_map.iter_rules(endpoint)
    with app.test_request_context():
        return url_for(endpoint, **{n: OTHER_ARGUMENTS.get(n, number) for n in rule.arguments})


def call(app, client, route, number=1):
    with client.fetch(url_of(app, route, number), method=route.split()[0]) as response:
        return response.status_code


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_the_table_has_every_route(web_app):
    routes = {
        f"{method} {rule.endpoint}"
        for rule in web_app.url_map.iter_rules()
        for method in rule.methods - {"HEAD", "OPTIONS"}
    }
    assert routes == WHO_MAY.keys()


def test_each_route_admits_those_whom_the_table_names_and_no_other(
    web_app, settings, database, add, account_of, client_as
):
    add(screened())
    set_dust(settings, database, "W0001", "silica")
    assert account_of("reader", "The subject").id == 1
    accounts.set_role(database, account_of("physician", "Dr Blind"), Role.PHYSICIAN, blind=True)
    clients = {
        "no_one": client_as(None),
        "blind": client_as("physician", "Dr Blind"),
        **{role: client_as(role) for role in ("reader", "physician", "clerk", "admin")},
    }
    admitted = {}
    for route in WHO_MAY:
        statuses = {who: call(web_app, client, route) for who, client in clients.items()}
        assert max(statuses.values()) < 500, route
        refusals = {who: 401 if who == "no_one" else 403 for who in clients}
        admitted[route] = " ".join(who for who in clients if statuses[who] != refusals[who])
    assert admitted == WHO_MAY


def test_no_route_takes_a_forged_request_or_fails_on_a_row_that_does_not_exist(web_app, client_as):
    clients = {role: client_as(role) for role in ("physician", "admin")}
    for route, who in WHO_MAY.items():
        client = clients["physician" if "physician" in who else "admin"]
        if route.startswith("POST"):
            forged = client.post(url_of(web_app, route, 1), data={"csrf_token": "forged"})
            assert "That form is out of date" in forged.text, route
        assert call(web_app, client, route, 10**18 - 1) < 500, route
        if url_of(web_app, route, 1) != url_of(web_app, route, 2):
            assert call(web_app, client, route, 10**30) == 404, route
