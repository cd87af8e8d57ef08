"""A worker's whole job: claim a batch, screen it, and record it."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from screening.analysis.findings import Findings, Opacity
from screening.analysis.overlay import draw_overlay, encoded
from screening.analysis.screener import Film, Screener, Screening, refused
from screening.analysis.sketch import Sketch
from screening.errors import FileAccessError, ScreeningError, UnreadableError
from screening.hardware import thread_count
from screening.imaging.files import decode_film
from screening.imaging.radiograph import Radiograph
from screening.settings import Settings
from screening.store import jobs, models, results
from screening.store.database import Database
from screening.store.files import DAMAGED, FileStore
from screening.store.jobs import Job
from workers.watchdog import LOADING_SECONDS, Watchdog

log = logging.getLogger(__name__)
_ROUNDS = 4
"""A batch gives each thread this many rounds of work, since threads idle while it is committed."""
_LARGEST_BATCH = 128
_TURN_SECONDS = 1.0


class DeviceError(ScreeningError):
    """The networks fail on a film that is known to be good, so no other film is to blame."""


@dataclass(frozen=True)
class _Result:
    """What is recorded of a screening. It holds no pixels, or a batch would keep every film's."""

    findings: Findings
    opacities: Sequence[Opacity] = ()
    pixel_digest: str | None = None

    @classmethod
    def of_failure(cls, reason: str) -> "_Result":
        return cls(refused(UnreadableError(reason)).findings)


class BatchWorker:
    """One to a process. Make it after any fork, since it touches CUDA and the database."""

    def __init__(self, settings: Settings, watchdog: Watchdog = lambda _seconds: None) -> None:
        self.name = jobs.worker_name()
        self.database = Database(settings)
        self._settings = settings
        self._watchdog = watchdog
        self._files = FileStore(settings, self.database)
        self._loaded_name: str | None = None
        self._screener: Screener | None = None

    def screener(self) -> Screener:
        """The active models. When they change, they are loaded and proved on a built-in film."""
        name = models.active_name(self.database)
        if self._screener is None or name != self._loaded_name:
            self._watchdog(LOADING_SECONDS)
            screener = Screener(models.find(self._settings.home, name))
            _prove(screener)
            self._screener = screener
            self._loaded_name = name
            self._watchdog(self._settings.stall_seconds)
            log.info(
                "models loaded",
                extra={"models": screener.version, "engine": screener.amfnet.engine},
            )
        return self._screener

    def run_turn(self) -> bool:
        """Works for about a second, and says whether there may be more to do."""
        self._watchdog(self._settings.stall_seconds)
        # Between turns this worker holds no job, so a lease in its name is from a failed commit.
        abandoned = [
            worker
            for worker in jobs.holders(self.database)
            if worker == self.name or jobs.is_dead(worker)
        ]
        jobs.release(self.database, abandoned)
        end = time.monotonic() + _TURN_SECONDS
        while self.run_batch():
            if time.monotonic() > end:
                return True
        return False

    def run_batch(self) -> int:
        """Screens the next batch, and returns the number of jobs claimed."""
        # Both come before the claim, so that their faults cost no film an attempt.
        self._files.check_present()
        screener = self.screener()
        size = min(_ROUNDS * thread_count() * screener.amfnet.batch_size, _LARGEST_BATCH)
        lease = timedelta(seconds=self._settings.lease_seconds)
        batch = jobs.claim(self.database, self.name, size, lease)
        if batch:
            self._record(batch, self._screen(batch, screener), screener.version)
        return len(batch)

    def _screen(self, batch: Sequence[Job], screener: Screener) -> Sequence[_Result | None]:
        """Each film's result, or None for a film that met a fault which may pass."""
        attempts = batch[0].attempts
        if attempts > jobs.MAX_ATTEMPTS:
            reason = f"quarantined: it stopped a worker {jobs.MAX_ATTEMPTS} times"
            return [_Result.of_failure(reason)]
        is_last_try = attempts == jobs.MAX_ATTEMPTS

        def finish(job: Job, film: Film, screening: Screening) -> _Result | None:
            if isinstance(film, FileAccessError) and not is_last_try:
                return None
            self._keep_pictures(job, screening, screener.version)
            pixel_digest = film.pixel_digest() if isinstance(film, Radiograph) else None
            return _Result(screening.findings, screening.opacities, pixel_digest)

        try:
            return list(screener.stream(batch, self._read, finish))
        except Exception as error:
            log.exception("screening failed", extra={"images": [job.image_id for job in batch]})
            reason = f"screening raised {type(error).__name__} on every attempt"
        _prove(screener)
        return [_Result.of_failure(reason) if is_last_try else None] * len(batch)

    def _read(self, job: Job) -> Film:
        try:
            return decode_film(self._files.read(job.digest))
        except ScreeningError as error:
            return error

    def _record(self, batch: Sequence[Job], found: Sequence[_Result | None], version: str) -> None:
        done = []
        for job, result in zip(batch, found, strict=True):
            if result is None:
                jobs.postpone(self.database, job)
            else:
                done.append((job, result))
        with self.database.writing() as connection:
            for job, result in done:
                if result.findings.reason == DAMAGED and self._files.is_intact(job.digest):
                    # The film has just been sent again. The next turn takes its job anew.
                    continue
                results.record(
                    connection,
                    job,
                    result.findings,
                    result.opacities,
                    version,
                    self.name,
                    send=self._settings.send_results_to is not None,
                    pixel_digest=result.pixel_digest,
                )
        for job, result in done:
            log.info("result", extra={"image": job.image_id, "status": result.findings.status})

    def _keep_pictures(self, job: Job, screening: Screening, version: str) -> None:
        """Stores the overlay and the sketch. No fault here, even a full disk, delays a result."""
        try:
            picture = draw_overlay(screening)
            if picture is not None:
                self._files.keep_overlay(job.digest, version, encoded(picture, ".jpg"))
            # An outline of an impossible shape would put the films out of register.
            if screening.chest and not screening.chest.shape_fault:
                self._files.keep_sketch(job.digest, version, Sketch.of(screening.chest).encoded())
        except Exception:
            log.exception("no overlay", extra={"image": job.image_id})


def _prove(screener: Screener) -> None:
    try:
        screener.prove()
    except Exception as error:
        # The built-in film holds no patient data, so the message may be logged.
        raise DeviceError(f"the networks fail on the built-in film: {error}") from error
