"""Times the reading station on the large programme: its pages, its films, and the listener.

Add the argument `postgresql` to use that database. SCREENING_TEST_STUDIES sets another size.
"""

import json
import re
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from playwright.sync_api import Page, sync_playwright
from pydicom import dcmread
from sqlalchemy import ColumnElement, Connection, insert, literal, select, text, update

from benchmarks import programme
from benchmarks.common import large_films, seconds, show
from benchmarks.programme import STUDIES, WORKERS
from benchmarks.receiving import send
from screening.archive.intake import Intake
from screening.programme import accounts, sessions
from screening.rules.accounts import Role
from screening.settings import Settings
from screening.store import tables
from screening.store.database import Database
from screening.store.files import FileStore
from screening.store.tables import readings, studies
from tests import findings
from tests.browser import LAPTOP, LARGE_MONITOR, PASSWORD
from tests.programme import read
from tests.servers import Postgres, Site, tool

READERS = 10
RUNS = 3
SHOWN_FILMS = 8
SENT_FILMS = 20
SECONDS_A_FILM = 3
"""How long each of the ten readers looks at a film. People take many times as long."""
BACKLOG = STUDIES // 50
REFERRAL_EVERY = 50
WORKLIST_PAGES: Sequence[tuple[str, Mapping[str, str] | None]] = (
    ("/worklist", None),
    (f"/worklist?page={STUDIES // 100}", None),
    ("/worklist?priority=routine&days=30", None),
    ("/worklist", {"employer": "Mine-7"}),
    ("/worklist/next", {}),
    *((f"/worklist?list={name}", None) for name in ("second", "mine", "signed", "prior", "all")),
    *(("/worklist", {"search": words}) for words in ("000007", "工人00012", "no one")),
    (f"/studies/{STUDIES}", None),
)
OFFICE_PAGES: Sequence[tuple[str, Mapping[str, str] | None]] = (
    *((f"/overview{part}", None) for part in ("", "/agreement", "/service")),
    *((f"/recalls?kind={kind}", None) for kind in ("referral", "retake", "overdue", "due")),
    *((path, None) for path in ("/recalls?kind=never_examined", "/recalls/follow-up")),
    *((path, None) for path in ("/conflicts", "/conflicts?unlisted=1", "/roster")),
    ("/people/worker/7", None),
    ("/people", {"text": "工人000007"}),
)
STOPWATCH = """
let started = 0, readout = null, first = 0, stop;
const reset = () => (window.times = new Promise((resolve) => (stop = resolve)));
reset();
addEventListener("keydown", ({ timeStamp }) => { started = timeStamp; reset(); }, true);
new MutationObserver(() => {
  const now = document.querySelector("#own-pane .readout:not(:empty)");
  if (!now || now.dataset.timed) return;
  if (now !== readout) [readout, first] = [now, performance.now()];
  if (document.querySelector("#own-pane .notes").textContent.includes("Preview")) return;
  now.dataset.timed = "yes";
  stop([first, performance.now()].map((instant) => (instant - started) / 1000));
}).observe(document, { childList: true, subtree: true });
"""
"""Gives the seconds from the last key, or from navigation, to a film's first and full picture."""


class Visitor:
    """Someone who is signed in, and asks the station what a browser would."""

    def __init__(self, settings: Settings, database: Database, name: str, role: Role) -> None:
        accounts.add(database, name, role, PASSWORD)
        self.token = sessions.sign_in(settings, database, name, PASSWORD, "127.0.0.1")
        self._port = settings.web_port
        self._csrf_token = ""
        self._csrf_token = found_in(self.ask("/worklist"), '"csrf-token" content="(.*?)"')

    def ask(self, path: str, form: Mapping[str, object] | None = None) -> bytes:
        """The body of the answer to a GET or, with a form, to a POST. A redirect gives its goal."""
        headers = {
            "Cookie": f"screening={self.token}",
            "Content-Type": "application/x-www-form-urlencoded",
        }
        body = None if form is None else urlencode({**form, "csrf_token": self._csrf_token})
        with closing(HTTPConnection("127.0.0.1", self._port)) as connection:
            connection.request("GET" if form is None else "POST", path, body, headers)
            response = connection.getresponse()
            if response.status >= 400:
                raise RuntimeError(f"{path} answered with {response.status}")
            return response.getheader("Location", "").encode() or response.read()


def found_in(body: bytes, pattern: str) -> str:
    return str(re.findall(pattern, body.decode())[0])


def fill(site: Site, settings: Settings, database: Database) -> None:
    """Makes the large programme, with each study joined to its worker and all of them unread."""
    database.upgrade()
    programme.write_sheets(site.folder)
    site.run("roster", "import", site.folder / "roster.csv")
    programme.fill(settings, joined_values)
    # The copies have no files. The store counts as present if the newest one's folder is there.
    newest = programme.own_values(STUDIES)["digest"]
    FileStore(settings, database).image(newest).parent.mkdir()
    tidy(database)


def joined_values(number: int) -> dict[str, Any]:
    return programme.own_values(number) | {"stale": None, "worker_id": number % WORKERS + 1}


def sign_all_but_the_backlog(database: Database, reader: str) -> None:
    """Signs one study as clear and one as a referral, and copies those to the older studies."""
    is_referral = studies.c.id % REFERRAL_EVERY == 0
    is_old = studies.c.id <= STUDIES - BACKLOG
    read(database, f"A{STUDIES - 1}", reader, "0/0")
    read(database, f"A{STUDIES - 2}", reader, "1/1")
    with database.writing() as connection:
        copy_reading(connection, STUDIES - 1, is_old & ~is_referral)
        copy_reading(connection, STUDIES - 2, is_old & is_referral)
    tidy(database)


def copy_reading(connection: Connection, original: int, which: ColumnElement[bool]) -> None:
    reading = connection.execute(select(readings).where(readings.c.study_id == original)).one()
    # These ids lie far above those that the database goes on to give out.
    own_id = studies.c.id + 10 * STUDIES
    row: dict[str, Any] = {
        **{each.name: literal(reading._mapping[each], each.type) for each in readings.c},
        "id": own_id,
        "study_id": studies.c.id,
        "at": studies.c.received_at,
        "last_image_id": studies.c.last_image_id,
        "rank_when_read": studies.c.rank,
    }
    connection.execute(insert(readings).from_select(list(row), select(*row.values()).where(which)))
    verdict = studies.c["reading_state", "signed", "outcome", "conclusion", "referred_for"]
    signed = connection.execute(select(*verdict).where(studies.c.id == original)).one()
    connection.execute(update(studies).where(which).values(**signed._mapping, reading_id=own_id))


def tidy(database: Database) -> None:
    """Does at once what PostgreSQL's autovacuum would have done over the years."""
    if not database.embedded:
        with database.engine.connect() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT").execute(
                text("VACUUM ANALYZE")
            )


def show_pages(visitor: Visitor, pages: Sequence[tuple[str, Mapping[str, str] | None]]) -> None:
    for path, form in pages:
        name = " ".join([path, *(form or {}).values()])
        show(f"  {name}", f"{seconds(partial(visitor.ask, path, form), RUNS):6.3f} s")


def add_urgent(settings: Settings, database: Database, paths: Sequence[Path]) -> None:
    """Puts these films at the head of the worklist."""
    for path in paths:
        findings.receive(Intake(settings, database), dcmread(path))
        findings.finish(database, findings.screened("tuberculosis", urgent=True))
    with database.writing() as connection:
        long_ago = tables.now() - timedelta(days=1000)
        connection.execute(
            update(studies).where(studies.c.id > STUDIES).values(received_at=long_ago)
        )


def show_films(site: Site, visitor: Visitor) -> None:
    """Prints how long a 15 MB film takes to show in Chromium, and then the ones after it."""
    url = f"http://127.0.0.1:{site.web_port}"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=tool("chromium"))
        for viewport in (LAPTOP, LARGE_MONITOR):
            context = browser.new_context(viewport=viewport)
            context.add_cookies([{"name": "screening", "value": visitor.token, "url": url}])
            context.add_init_script(STOPWATCH)
            page = context.new_page()
            page.goto(f"{url}/worklist")
            page.goto(url + visitor.ask("/worklist/next", {}).decode())
            first, full = page.evaluate("window.times")
            later = [next_film(page) for _ in range(SHOWN_FILMS // 2 - 1)]
            size = "{width} x {height}".format(**viewport)
            show(f"first film at {size}", f"{first:6.3f} s, and in full {full:.3f} s")
            show(f"next film at {size}, in full", f"{statistics.median(later):6.3f} s")
            context.close()


def next_film(page: Page) -> float:
    """Signs a film as normal after a look, and gives the seconds until the next is there."""
    page.wait_for_selector("[data-command=normal][aria-disabled=false]")
    page.wait_for_timeout(1000)
    page.keyboard.press("n")
    return float(page.evaluate("window.times")[1])


def keep_reading(visitor: Visitor, turn: int, stop: threading.Event) -> int:
    """Reads as the page's script does, with a 15 MB film each time, and gives how many."""
    stop.wait(turn * SECONDS_A_FILM / READERS)
    url = visitor.ask("/worklist/next", {}).decode()
    html = visitor.ask(url)
    count = 0
    while not stop.is_set():
        due = time.monotonic() + SECONDS_A_FILM
        film = json.loads(found_in(html, "data-viewer='(.*?)'"))["films"][0]
        visitor.ask(film["viewedUrl"], {})
        visitor.ask(f"{url}/open", {})
        visitor.ask(f"/films/{STUDIES + 1 + turn % SHOWN_FILMS}?ahead")
        stop.wait(due - time.monotonic())
        version = found_in(html, 'name="version" value="(.*?)"')
        form = {"normal": "", "version": version, "displayed": film["id"]}
        reply = json.loads(visitor.ask(f"{url}/sign", form))
        url = reply["url"]
        html = reply["html"].encode()
        count += 1
    return count


@contextmanager
def reading(readers: Sequence[Visitor]) -> Iterator[None]:
    """Keeps these readers at work meanwhile."""
    stop = threading.Event()
    with ThreadPoolExecutor(READERS) as pool:
        work = [pool.submit(keep_reading, each, turn, stop) for turn, each in enumerate(readers)]
        try:
            time.sleep(SECONDS_A_FILM if readers else 0)
            yield
        finally:
            stop.set()
        for each in work:
            each.result()


def show_listener(site: Site, readers: Sequence[Visitor], paths: Sequence[Path]) -> None:
    """Prints the listener's rate alone and beside the readers. They take turns, against drift."""
    site.start("listen")
    batches = iter([list(paths[at : at + SENT_FILMS]) for at in range(0, len(paths), SENT_FILMS)])
    rates: dict[int, list[float]] = {0: [], READERS: []}
    for _ in range(RUNS):
        for count, found in rates.items():
            with reading(readers[:count]):
                found.append(SENT_FILMS / seconds(partial(send, site, next(batches))))
    for count, found in rates.items():
        spread = f"{min(found):.1f} to {max(found):.1f}"
        show(
            f"listener beside {count} readers",
            f"{statistics.median(found):6.1f} films/s ({spread})",
        )


def main() -> None:
    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        url = running.enter_context(closing(Postgres())).url() if "postgresql" in sys.argv else ""
        site = running.enter_context(
            closing(Site(folder, **({"database_url": url} if url else {})))
        )
        settings = Settings.model_validate(site.settings)
        database = running.enter_context(closing(Database(settings)))
        fill(site, settings, database)
        site.start("web")
        physician = Visitor(settings, database, "Physician", Role.PHYSICIAN)
        readers = [Visitor(settings, database, f"Reader {n}", Role.READER) for n in range(READERS)]
        blind = Visitor(settings, database, "Blind reader", Role.READER)
        blind.ask("/worklist/blind", {})
        show(f"{STUDIES:,} studies, all unread", "")
        show_pages(physician, WORKLIST_PAGES)
        show("the same, blind", "")
        show_pages(blind, WORKLIST_PAGES[:6])
        sign_all_but_the_backlog(database, "Physician")
        show(f"all but {BACKLOG:,} signed", "")
        show_pages(physician, [*WORKLIST_PAGES, *OFFICE_PAGES])
        show("the same, blind", "")
        show_pages(blind, WORKLIST_PAGES[:6])
        paths = large_films(folder, SHOWN_FILMS + 2 * RUNS * SENT_FILMS)
        add_urgent(settings, database, paths[:SHOWN_FILMS])
        show_films(site, physician)
        show_listener(site, readers, paths[SHOWN_FILMS:])


if __name__ == "__main__":
    main()
