"""Keeps worker processes alive. A worker may die or freeze, and the next film must be screened."""

import logging
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from screening.errors import ScreeningError
from screening.hardware import may_have_gpu
from screening.settings import Settings
from workers.children import SPAWN, ask_to_end, begin_as_child
from workers.watchdog import LOADING_SECONDS

log = logging.getLogger(__name__)
_POLL_SECONDS = 0.2
_RESTART_SECONDS = 1.0


def supervise(settings: Settings, stop: threading.Event) -> None:
    """Runs one worker, or one for each GPU, until `stop` is set.

    It sets `stop` itself if it fails, so that the service never runs on without its workers.
    """
    try:
        devices = _gpus(stop) or [None]
        with ThreadPoolExecutor(len(devices)) as pool:
            list(pool.map(lambda gpu: _keep_alive(settings, gpu, stop), devices))
    finally:
        stop.set()


def _gpus(stop: threading.Event) -> list[str | None]:
    """The names of the usable GPUs. A child asks PyTorch, so that this process never loads it."""
    if not may_have_gpu():
        return []
    deadline = time.monotonic() + LOADING_SECONDS
    with SPAWN.Pool(1) as child:
        answer = child.apply_async(_count_gpus)
        while not answer.ready():
            if stop.wait(_POLL_SECONDS) or time.monotonic() > deadline:
                return []
        count = answer.get()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else [str(number) for number in range(count)]
    return [*names[:count]]


def _count_gpus() -> int:
    from screening.runtime.cuda import gpu_count

    return gpu_count()


def _keep_alive(settings: Settings, gpu: str | None, stop: threading.Event) -> None:
    while not stop.is_set():
        try:
            _run_one_worker(settings, gpu, stop)
        except Exception:
            log.exception("cannot start a worker")
        stop.wait(_RESTART_SECONDS)


def _run_one_worker(settings: Settings, gpu: str | None, stop: threading.Event) -> None:
    """Starts a worker, and returns when it is gone."""
    reports, childs_end = SPAWN.Pipe(duplex=False)
    with reports, childs_end:
        child = SPAWN.Process(target=_work, args=(settings, gpu, childs_end), name="worker")
        child.start()
        try:
            log.info("worker started", extra={"pid": child.pid})
            _watch(child, reports, stop)
        finally:
            child.kill()
            child.join()


def _watch(child: BaseProcess, reports: Connection, stop: threading.Event) -> None:
    """Returns when the worker has ended, has missed its deadline, or has had its time to stop."""
    deadline = time.monotonic() + LOADING_SECONDS
    while not stop.wait(_POLL_SECONDS):
        if not child.is_alive():
            log.error(
                "worker ended; starting another", extra={"pid": child.pid, "code": child.exitcode}
            )
            return
        while reports.poll():
            deadline = time.monotonic() + reports.recv()
        if time.monotonic() > deadline:
            log.error("worker stalled; starting another", extra={"pid": child.pid})
            return
    ask_to_end(child)


def _work(settings: Settings, gpu: str | None, reports: Connection) -> None:
    """The whole life of a worker process."""
    if gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    begin_as_child()
    # Celery prints notices to standard output, which would break into the JSON log.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    # Imported here, so that the networks stay out of the parent, which may be the listener.
    from workers.tasks import consume

    try:
        consume(settings, reports.send)
    except ScreeningError as error:
        log.error("cannot work", extra={"reason": str(error)})
        sys.exit(1)
