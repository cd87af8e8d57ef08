"""Times whole commands on 200,000 studies of 20,000 workers, with made-up findings.

Add the argument `postgresql` to use that database. SCREENING_TEST_STUDIES sets another size.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import timedelta
from pathlib import Path
from typing import Any

from sqlalchemy import insert, select, text

from benchmarks.common import show, timed_command
from screening.archive.intake import Intake
from screening.rules.identity import Identity
from screening.settings import Settings
from screening.store import tables
from screening.store.database import Database
from screening.store.pending import Cause
from screening.store.queries import chunks
from tests import findings
from tests.servers import Postgres, Site

STUDIES = int(os.environ.get("SCREENING_TEST_STUDIES", 200_000))
WORKERS = STUDIES // 10
READINGS = 1000
KINDS = [
    *[findings.screened()] * 15,
    *[findings.screened(flagged=True)] * 3,
    findings.screened(profusion="1/1"),
    findings.screened("tuberculosis", urgent=True),
]
ID_COLUMNS = ("id", "study_id", "image_id", "job_id", "result_id")
COMMANDS = (
    "db upgrade",
    "roster import roster.csv",
    "roster import roster.csv",
    "status",
    "worklist",
    "worklist --employer Mine-7 --priority urgent",
    "worklist --output all.csv",
    *(f"worklist --limit 5000 --output some.{suffix}" for suffix in ("html", "xlsx", "pdf")),
    "reading import readings.csv --reader R",
    "report worker 000007",
    "report recalls --output recalls.csv",
    "report employer",
    "report quality",
    "audit verify",
    "reprocess --since 2000-01-01 --no-wait",
)


def own_values(number: int) -> dict[str, Any]:
    """What sets one study's rows apart. Each worker has a film a year, and all are still unread."""
    worker = f"{number % WORKERS:06}"
    received = tables.now() - timedelta(minutes=STUDIES - number)
    day = received.date() - timedelta(days=365 * ((STUDIES - number) // WORKERS))
    return {
        **dict.fromkeys((*ID_COLUMNS, "leading_image_id", "last_image_id"), number),
        **dict.fromkeys(("key", "digest", "accession_number"), f"A{number}"),
        "study_instance_uid": f"1.2.{number}",
        "sop_instance_uid": f"1.3.{number}",
        "patient_id": worker,
        "patient_name": f"工人{worker}",
        "person": Identity(worker, "", "", None).person,
        "study_date": day,
        "taken_on": day,
        "received_at": received,
        "stale": Cause.UPGRADE,
    }


def copy_of(original: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """A row like the original, with one study's own values."""
    return {name: own.get(name, value) for name, value in original.items()}


def fill(settings: Settings, values_of: Callable[[int], dict[str, Any]] = own_values) -> None:
    """Screens one study of each kind, and copies them, by default as an earlier release's."""
    database = Database(settings)
    database.upgrade()
    for number, kind in enumerate(KINDS):
        findings.receive(Intake(settings, database), PatientID=f"X{number}")
        findings.finish(database, kind)
    for table in (tables.studies, tables.images, tables.jobs, tables.results):
        with database.writing() as connection:
            originals = [row._asdict() for row in connection.execute(select(table))]
            for numbers in chunks(range(len(KINDS) + 1, STUDIES + 1)):
                rows = [copy_of(originals[n % len(KINDS)], values_of(n)) for n in numbers]
                connection.execute(insert(table), rows)
            if not database.embedded:
                connection.execute(text(f"SELECT setval('{table.name}_id_seq', {STUDIES})"))
                connection.execute(text(f"ANALYZE {table.name}"))
    database.engine.dispose()


def write_sheets(folder: Path) -> None:
    """Writes the roster, and readings of the newest studies with one referral in twenty."""
    roster = ["worker_id,name,birth_date,employer,job,dust,exposure_start"]
    for number in range(WORKERS):
        exposure = f"Mine-{number % 50},driller,silica,{1990 + number % 30}"
        roster.append(f"{number:06},工人{number:06},1970-04-25,{exposure}")
    (folder / "roster.csv").write_text("\n".join(roster), encoding="utf-8")
    readings = ["accession_number,profusion"]
    for number in range(READINGS):
        readings.append(f"A{STUDIES - number},{'0/0' if number % 20 else '1/1'}")
    (folder / "readings.csv").write_text("\n".join(readings))


def main() -> None:
    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        site = Site(folder)
        if "postgresql" in sys.argv:
            site.settings["database_url"] = running.enter_context(closing(Postgres())).url()
        fill(Settings.model_validate(site.settings))
        write_sheets(folder)
        for command in COMMANDS:
            words = [folder / word if "." in word else word for word in command.split()]
            show(command, timed_command([*site.program, *words], site.environment))


if __name__ == "__main__":
    main()
