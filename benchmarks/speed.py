"""Times receiving, screening and the commands on 2500 x 3000 films of 15 MB, beside Orthanc and the bare disk."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from tests import films
from tests.servers import Process, Site, tool, wait_until

FILMS = 60


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def make_films(folder: Path) -> list[Path]:
    """One real chest, enlarged, with fresh noise in each copy."""
    chest, rng = cv2.resize(films.chest(1841), (2500, 3000)), np.random.default_rng(0)
    noisy = (chest + rng.integers(0, 24, chest.shape, np.uint16) for _ in range(FILMS))
    return [films.save(films.wrap(p, PixelSpacing=[0.14, 0.14]), folder / f"{n}.dcm") for n, p in enumerate(noisy)]


def bare_disk(paths: list[Path], folder: Path) -> float:
    def write() -> None:
        for path in paths:
            with (folder / path.name).open("wb") as file:
                file.write(path.read_bytes())
                os.fsync(file.fileno())

    return seconds(write)


def send(site: Site, paths: list[Path]) -> None:
    site.storescu("--max-pdu", 131072, *paths).check_returncode()


def orthanc(paths: list[Path], folder: Path) -> float:
    site = Site(folder)
    (folder / "orthanc.json").write_text(json.dumps({"DicomPort": site.port, "HttpServerEnabled": False}))
    server = Process([tool("Orthanc"), "orthanc.json"], folder / "log", site.port, cwd=folder)
    try:
        return seconds(partial(send, site, paths))
    finally:
        server.stop()


def listener(paths: list[Path], folder: Path) -> float:
    site = Site(folder)
    site.start("listen")
    try:
        return seconds(partial(send, site, paths))
    finally:
        site.close()


def daemon(paths: list[Path], folder: Path) -> float:
    """From the first C-STORE to the last committed result, once the worker has warmed up on another film."""
    site = Site(folder)
    service = site.start("serve")

    def screened(batch: list[Path]) -> float:
        count, start = len(service.events("result")) + len(batch), time.time()
        send(site, batch)
        wait_until(lambda: len(service.events("result")) == count, "the results")
        return datetime.fromisoformat(service.events("result")[-1]["time"]).timestamp() - start

    try:
        screened([films.save(films.wrap(films.chest(1841)), folder / "first.dcm")])
        return screened(paths)
    finally:
        site.close()


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        paths = make_films(Path(scratch, "films"))
        os.sync()
        for peer in (bare_disk, orthanc, listener, daemon):
            with tempfile.TemporaryDirectory() as folder:
                print(f"{peer.__name__:<28}{FILMS / peer(paths, Path(folder)):6.1f} films/s", flush=True)
        lossless = [path.with_suffix(".lossless") for path in paths[:20]]
        for source, target in zip(paths, lossless, strict=False):
            subprocess.run([tool("dcmcjpeg"), source, target], check=True)
        with tempfile.TemporaryDirectory() as folder:
            print(f"{'one film, idle daemon':<28}{daemon(paths[:1], Path(folder)):6.2f} s", flush=True)
        site = Site(Path(scratch))
        print(f"{'scan of one film':<28}{seconds(partial(site.scan, paths[0])):6.2f} s", flush=True)
        for name, batch in (("uncompressed", paths[:20]), ("JPEG lossless", lossless)):
            extra = seconds(partial(site.scan, *batch)) - seconds(partial(site.scan, batch[0]))
            print(f"{'scan, ' + name:<28}{extra / (len(batch) - 1) * 1000:6.0f} ms for each further film", flush=True)
        print(f"{'ingest':<28}{FILMS / seconds(partial(site.run, 'ingest', *paths)):6.1f} films/s", flush=True)
        for command in ("--help", "status", "worklist"):
            median = statistics.median(seconds(partial(site.run, command)) for _ in range(5))
            print(f"{command:<28}{median:6.2f} s", flush=True)


if __name__ == "__main__":
    main()
