import os
from pathlib import Path

import hypothesis
import pytest

from screening.analysis.screener import Screener
from screening.archive.intake import Intake
from screening.reports.worklist import Worklist
from screening.runtime.bundle import SHIPPED, Bundle
from screening.settings import Settings
from screening.store.database import Database
from screening.store.worklist import Filter
from tests import programme
from tests.findings import finish, receive
from tests.servers import Postgres, Site, free_port, start_redis

pytest_plugins = ["tests.browser"]

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis.settings.load_profile("seeded")

# No test may reach a real installation through the settings of whoever runs it.
for name in list(os.environ):
    if name.startswith("SCREENING_") and not name.startswith("SCREENING_TEST_"):
        del os.environ[name]


@pytest.fixture(scope="session")
def real_films():
    folder = os.environ.get("SCREENING_TEST_FILMS")
    if not folder:
        advice = "set SCREENING_TEST_FILMS to a folder with films.csv (see CONTRIBUTING.md)"
        pytest.skip(f"needs real films: {advice}")
    return Path(folder)


@pytest.fixture(scope="session")
def screener():
    return Screener(Bundle(SHIPPED))


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.close()


@pytest.fixture
def redis_server(tmp_path):
    server = start_redis(tmp_path)
    yield server
    server.stop()


@pytest.fixture(params=["sqlite", "postgresql"])
def settings(request, tmp_path):
    url = (
        request.getfixturevalue("postgres").new_database()
        if request.param == "postgresql"
        else None
    )
    return Settings(home=tmp_path / "home", database_url=url, port=free_port(), minimum_free_mb=10)


@pytest.fixture
def database(settings):
    database = Database(settings)
    database.upgrade()
    yield database
    database.engine.dispose()


@pytest.fixture
def intake(settings, database):
    return Intake(settings, database)


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    yield site
    site.close()


@pytest.fixture
def site_settings():
    return {}


@pytest.fixture(params=["embedded", "postgresql and redis"])
def any_site(request, tmp_path, site_settings):
    """An installation of either size, with its daemon running."""
    if request.param == "embedded":
        site = Site(tmp_path, **site_settings)
        site.start("serve")
    else:
        url = request.getfixturevalue("postgres").new_database()
        redis = request.getfixturevalue("redis_server")
        site = Site(
            tmp_path,
            database_url=url,
            broker_url=f"redis://127.0.0.1:{redis.port}/0",
            **site_settings,
        )
        site.run("db", "upgrade")
        for command in ("listen", "worker", "worker"):
            site.start(command)
    yield site
    site.close()


@pytest.fixture
def add(intake, database):
    """Receives a film, and gives it these findings unless they are None."""

    def add(findings, **elements):
        receive(intake, SpecificCharacterSet="ISO_IR 192", **elements)
        if findings:
            finish(database, findings)

    return add


@pytest.fixture
def listed(settings, database):
    """Gives the worklist for a filter's fields."""

    def listed(limit=None, **wanted):
        return Worklist(settings, database, Filter(**wanted), limit)

    return listed


@pytest.fixture
def read(database):
    """Signs a reading that is given as a sheet's cells, and gives its effect."""
    return lambda *arguments, **cells: programme.read(database, *arguments, **cells).effect


@pytest.fixture
def screening(settings, database, monkeypatch):
    """Runs a command in this process on the test's database, with any further settings."""

    def screening(line, **further):
        chosen = {"home": settings.home, "database_url": settings.database_url, **further}
        with monkeypatch.context() as patch:
            for name, value in chosen.items():
                patch.setenv(f"SCREENING_{name.upper()}", str(value or ""))
            return programme.run_command(line)

    return screening
