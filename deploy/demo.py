"""Starts the daemon, sends it sample films as a PACS would, and says how to read them."""

import json
import os
import secrets
import shlex
import shutil
import socket
import subprocess
import sys
import time
from importlib.resources import files
from pathlib import Path

from pynetdicom import AE

from screening.errors import ScreeningError
from screening.imaging.disk import find_files, read_file
from screening.imaging.header import read_dataset
from screening.logs import silence_libraries
from screening.pacs.peers import reserve_messages
from screening.programme import accounts
from screening.rules.accounts import Role
from screening.settings import load_settings
from screening.store.database import Database
from screening.web.exposure import own_url

HOME = Path(".demo").absolute()
SCREENING = str(Path(sys.executable).with_name("screening"))
SAMPLES = ("RG1_UNCR.dcm", "RG3_UNCR.dcm", "RG1_J2KR.dcm", "693_UNCR.dcm")
"""pydicom-data's chest with large masses, a leg, that chest as JPEG 2000, and a CT slice."""


def screening(*arguments: str) -> str:
    """Runs a command, and returns what it printed."""
    return subprocess.run(
        [SCREENING, *arguments], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def send(path: Path, port: int) -> bool:
    """Sends a file by C-STORE, in its own transfer syntax, and says whether it was stored."""
    sender = AE("DEMO_PACS")
    try:
        dataset = read_dataset(read_file(path), pixels=True)
        sender.add_requested_context(dataset.SOPClassUID, dataset.file_meta.TransferSyntaxUID)
        association = sender.associate("127.0.0.1", port)
        reserve_messages(association)
        return bool(association.send_c_store(dataset).get("Status") == 0)
    except (ScreeningError, AttributeError, ValueError, RuntimeError):
        return False
    finally:
        for association in sender.active_associations:
            association.release()


def is_listening(port: int) -> bool:
    """Whether a port on this machine takes connections."""
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def pause(daemon: subprocess.Popen[bytes]) -> None:
    """Waits a moment. If the daemon has stopped, the demo ends with its log."""
    if daemon.poll() is not None:
        sys.exit(f"The daemon stopped:\n{(HOME / 'serve.log').read_text()}")
    time.sleep(0.3)


def run(films: list[Path], port: int, daemon: subprocess.Popen[bytes]) -> None:
    """Has the daemon screen the films, and prints what it found."""
    while not is_listening(port):
        pause(daemon)
    others = [str(path) for path in films if not send(path, port)]
    print(f"Sent {len(films) - len(others)} files over C-STORE to 127.0.0.1:{port}.", flush=True)
    if others:
        print(
            f"{len(others)} cannot be sent as DICOM, and go through `screening ingest`.", flush=True
        )
        subprocess.run([SCREENING, "ingest", *others], check=False)
    while json.loads(screening("status", "--json"))["pending"]:
        pause(daemon)
    print(f"\n{screening('status')}", flush=True)
    subprocess.run([SCREENING, "worklist"], check=True)
    screening("worklist", "--output", str(HOME / "worklist.html"))
    print(f"\nThe report with overlays: {HOME / 'worklist.html'}")


def invite() -> None:
    """Adds an account for each role with a random password, and says how to open the station."""
    settings = load_settings()
    database = Database(settings)
    password = secrets.token_hex(6)
    for role in Role:
        accounts.add(database, role, role, password)
    print("\nTo read these films in the reading station, run\n")
    print(f"    SCREENING_HOME={shlex.quote(str(HOME))} {shlex.quote(SCREENING)} web\n")
    print(f"and open {own_url(settings)} to sign in as physician, reader, clerk or admin.")
    print(f"The password is {password}")


def sample_films() -> list[Path]:
    """The paths of the `SAMPLES`."""
    return [Path(str(files("data_store") / "data" / name)) for name in SAMPLES]


def main() -> None:
    silence_libraries()
    named = [Path(name).expanduser() for name in sys.argv[1:]]
    for path in named:
        if not path.exists():
            sys.exit(f"There is no such folder: {path}")
    films = list(find_files(named)) if named else sample_films()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # The demo must never reach a real installation through settings that it inherits.
    for name in [name for name in os.environ if name.startswith("SCREENING_")]:
        del os.environ[name]
    os.environ.update(SCREENING_HOME=str(HOME), SCREENING_PORT=str(port))
    shutil.rmtree(HOME, ignore_errors=True)
    HOME.mkdir(mode=0o700)
    with (
        (HOME / "serve.log").open("w") as log,
        subprocess.Popen([SCREENING, "serve"], stderr=log) as daemon,
    ):
        try:
            run(films, port, daemon)
        finally:
            daemon.terminate()
    invite()


if __name__ == "__main__":
    main()
