"""One worker process: Celery's consumer, its task, and the sweep that makes up for lost messages."""

import logging
import threading
import time

from celery import Celery

from screening.errors import ScreeningError
from screening.settings import Settings
from screening.store import jobs
from workers.app import QUEUE, TASK, create_app, wake
from workers.batches import BatchWorker

log = logging.getLogger(__name__)
_SWEEP_SECONDS = 2.0


def consume(settings: Settings) -> None:
    """Screens films until SIGTERM, which lets the batch in hand finish."""
    app, worker = create_app(settings), BatchWorker(settings)
    worker.screener()

    @app.task(name=TASK)  # type: ignore[untyped-decorator]
    def screen_batches() -> None:
        try:
            if worker.run_turn():
                wake(app)
        except ScreeningError as error:
            log.error("cannot work", extra={"reason": str(error)})

    threading.Thread(target=_sweep, args=(app, worker), name="sweep", daemon=True).start()
    # The solo pool has no child to fork, so CUDA is safe, and the models are in memory once.
    app.Worker(
        hostname=f"screening@{worker.name}",
        queues=[QUEUE],
        pool_cls="solo",
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()


def _sweep(app: Celery, worker: BatchWorker) -> None:
    """Jobs come due with no message when a lease or a back-off ends, or when the broker has lost its memory."""
    while True:
        try:
            if jobs.any_due(worker.database) or jobs.holders(worker.database):
                wake(app)
        except ScreeningError as error:
            log.error("cannot work", extra={"reason": str(error)})
        time.sleep(_SWEEP_SECONDS)
