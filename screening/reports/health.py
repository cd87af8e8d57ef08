"""Prometheus metrics and a health check over HTTP. Neither holds any patient data."""

import json
import math
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import asdict, dataclass
from datetime import timedelta
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from screening.analysis.findings import Status
from screening.archive.intake import Intake
from screening.errors import DatabaseUnavailableError, ScreeningError
from screening.settings import Settings
from screening.store import heartbeats
from screening.store.counts import Counts, read_counts

_ANSWER_SECONDS = 8
"""Prometheus gives up after 10 s."""
_GAUGES = {
    "oldest_pending_seconds": "How long the oldest new film has waited; 0 if none waits.",
    "last_received_seconds": "The time since the last image came.",
    "last_result_seconds": "The time since the last result.",
    "unsent_results": "Results that wait to go to the PACS.",
    "rechecks": "Studies that were signed as clear, and that the models have since flagged.",
}


@dataclass(frozen=True)
class Health:
    """What would keep a film from being taken in and screened now, and the figures beside it."""

    problems: list[str]
    counts: Counts | None = None
    """None if the database gave no answer."""
    workers: int = 0
    free_mb: int = 0


class HealthCheck:
    """Tries each step of a film's way: the image store, the database, and a working worker.

    Workers that start with the listener need a while to load their models. So at first it is no
    problem that there is none, unless `waits_for_workers` is false.
    """

    def __init__(self, intake: Intake, *, waits_for_workers: bool = True) -> None:
        self._intake = intake
        self._started = time.monotonic() if waits_for_workers else -math.inf
        self._lock = threading.Lock()
        self._latest: Future[Health] | None = None

    def __call__(self) -> Health:
        """Answers even if a disk or a lock hangs. Callers at one time share one check."""
        with self._lock:
            if self._latest is None or self._latest.done():
                self._latest = Future()
                threading.Thread(target=self._run, args=(self._latest,), daemon=True).start()
            answer = self._latest
        try:
            return answer.result(_ANSWER_SECONDS)
        except TimeoutError:
            return Health(["the database or the image store does not answer"])

    def _run(self, answer: Future[Health]) -> None:
        try:
            answer.set_result(self._check())
        except Exception as error:
            answer.set_result(Health([_describe(error)]))

    def _check(self) -> Health:
        settings = self._intake.settings
        database = self._intake.database
        files = self._intake.files
        problems = []
        for check in (files.check_writable, lambda: heartbeats.check_writable(database)):
            try:
                check()
            except ScreeningError as error:
                problems.append(_describe(error))
        counts = read_counts(database, settings)
        workers = heartbeats.count_alive(database, timedelta(seconds=settings.stall_seconds))
        if not workers and time.monotonic() - self._started > settings.stall_seconds:
            problems.append("no worker is able to screen: start one, or read its log")
        if stall := counts.stall():
            problems.append(stall)
        return Health(problems, counts, workers, files.free_mb())


def _describe(error: Exception) -> str:
    """The cause, but for a database's own words, which name hosts and users."""
    if isinstance(error, DatabaseUnavailableError):
        return "the database cannot be reached or written"
    if isinstance(error, ScreeningError):
        return str(error)
    return f"the check failed ({type(error).__name__})"


class _Metrics(Collector):
    def __init__(self, health: Health, counts: Counts, refusals: int) -> None:
        self._health = health
        self._counts = counts
        self._refusals = refusals

    def collect(self) -> Iterator[Metric]:
        images = GaugeMetricFamily("screening_images", "Images in each state.", labels=["status"])
        for status in Status:
            images.add_metric([status], getattr(self._counts, status))
        yield images
        studies = GaugeMetricFamily(
            "screening_studies", "Studies on the worklist.", labels=["priority"]
        )
        for priority, count in self._counts.studies.items():
            studies.add_metric([priority], count)
        yield studies
        for name, meaning in _GAUGES.items():
            yield GaugeMetricFamily(f"screening_{name}", meaning, getattr(self._counts, name) or 0)
        yield GaugeMetricFamily(
            "screening_healthy",
            "1 if a film would be taken in and screened now.",
            not self._health.problems,
        )
        yield GaugeMetricFamily(
            "screening_workers", "Workers that are able to screen.", self._health.workers
        )
        yield GaugeMetricFamily(
            "screening_store_free_bytes", "Free space.", self._health.free_mb * 2**20
        )
        yield CounterMetricFamily(
            "screening_refusals", "Objects and associations refused.", self._refusals
        )


def _answer(path: str, check: HealthCheck, refusals: int) -> tuple[HTTPStatus, str, bytes]:
    """The status, content type and body for a request."""
    if path not in ("/metrics", "/health"):
        return HTTPStatus.NOT_FOUND, "text/plain", b"Try /metrics or /health.\n"
    health = check()
    if path == "/metrics" and health.counts:
        metrics = generate_latest(_Metrics(health, health.counts, refusals))
        return HTTPStatus.OK, CONTENT_TYPE_LATEST, metrics
    body: dict[str, object] = {"healthy": not health.problems, "problems": health.problems}
    if health.counts:
        body |= {"workers": health.workers, **asdict(health.counts)}
    status = HTTPStatus.SERVICE_UNAVAILABLE if health.problems else HTTPStatus.OK
    return status, "application/json", json.dumps(body).encode()


def serve_health(settings: Settings, intake: Intake) -> None:
    """Starts the server on a background thread, if `metrics_port` is set."""
    if not settings.metrics_port:
        return
    check = HealthCheck(intake)

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            status, content_type, body = _answer(path, check, intake.refusals)
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            """Logs nothing, since a request comes every few seconds."""

    try:
        server = ThreadingHTTPServer((settings.metrics_host, settings.metrics_port), Handler)
    except OSError as error:
        raise ScreeningError(
            f"cannot serve metrics on port {settings.metrics_port}: {error.strerror}"
        ) from error
    threading.Thread(target=server.serve_forever, name="health", daemon=True).start()
