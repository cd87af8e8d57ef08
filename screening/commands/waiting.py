"""Waits for queued jobs behind a progress bar."""

import time
from typing import TYPE_CHECKING

from sqlalchemy import ColumnElement

from screening.commands.common import note
from screening.progress import progress_bar
from screening.settings import Settings
from screening.store import jobs
from screening.store.database import Database

if TYPE_CHECKING:
    from workers.batches import BatchWorker

_PATIENCE_SECONDS = 5


def wait_for_jobs(settings: Settings, database: Database, which: ColumnElement[bool]) -> None:
    """If no worker takes the jobs, this process does them itself."""
    left = total = jobs.count_open(database, which)
    helper: BatchWorker | None = None
    last_sign_of_life = time.monotonic()
    with progress_bar() as bar:
        line = bar.add_task("Screening", total=total)
        while left:
            if helper is None and time.monotonic() - last_sign_of_life > _PATIENCE_SECONDS:
                note("No worker is taking the jobs, so this command screens the films itself.")
                helper = _local_worker(settings)
            # Counting a long queue is not free, so it is done about once a second.
            if not (helper and helper.run_turn()):
                time.sleep(0.3 if left < 1000 else 1)
            before, left = left, jobs.count_open(database, which)
            if left < before or not all(map(jobs.is_dead, jobs.holders(database))):
                last_sign_of_life = time.monotonic()
            bar.update(line, completed=max(total - left, 0))


def _local_worker(settings: Settings) -> "BatchWorker":
    from workers.batches import BatchWorker

    return BatchWorker(settings)
