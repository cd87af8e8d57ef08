"""Throwaway PostgreSQL and Redis servers, and the product's own services, all on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
import uuid
from contextlib import closing
from pathlib import Path

import psycopg2
import pytest

SCREENING = str(Path(sys.executable).with_name("screening"))
NO_DELAY = {"TCP_NODELAY": "1"}


def tool(name):
    """A system program. pynetdicom installs scripts with DCMTK's names, which are passed over."""
    own_scripts = Path(sys.executable).parent if sys.prefix != sys.base_prefix else None
    folders = [folder for folder in os.get_exec_path() if Path(folder) != own_scripts]
    return shutil.which(name, path=os.pathsep.join(folders)) or pytest.fail(
        f"{name} is not on the PATH: use `make test`, or tests/with-servers"
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, what, seconds=180, pause=0.1):
    """The limit only keeps a broken test from hanging; it measures nothing."""
    end = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < end, f"gave up waiting for {what}"
        time.sleep(pause)
    return outcome


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Process:
    """A child that can be killed and started again."""

    def __init__(self, command, log, port=None, **options):
        self.command = command
        self.log = log
        self.port = port
        self.options = options
        self.start()

    def start(self):
        with self.log.open("a") as log:
            self.child = subprocess.Popen(self.command, stdout=log, stderr=log, **self.options)
        if self.port:
            wait_until(
                lambda: is_open(self.port) or self.child.poll() is not None,
                f"{self.command} to listen",
            )

    def stop(self, how=signal.SIGTERM):
        self.child.send_signal(how)
        try:
            return self.child.wait(60)
        finally:
            self.child.kill()

    def events(self, *names):
        """The log's events of these names, in order. A line still being written is left out."""
        *lines, _ = self.log.read_text().split("\n")
        events = [json.loads(line) for line in lines if line.startswith('{"time"')]
        return [event for event in events if event["event"] in names]

    def working_pid(self):
        """Waits until this service has a worker with its models loaded, and gives its pid."""

        def latest():
            events = self.events("worker started", "models loaded")
            if [event["event"] for event in events[-2:]] == ["worker started", "models loaded"]:
                pid = events[-2]["pid"]
                return pid if Path(f"/proc/{pid}/cwd").exists() else None
            return None

        return wait_until(latest, "a worker to load its models")


class Postgres:
    def __init__(self, namespace=()):
        """In a network namespace, given as a command prefix, it serves the neighbours too."""
        self.folder = Path(tempfile.mkdtemp(prefix="screening-postgres-"))
        self.port = free_port()
        self.socket_url = f"postgresql://test@/postgres?host={self.folder}&port={self.port}"
        owner = []
        if os.geteuid() == 0:
            shutil.chown(self.folder, "nobody")
            owner = [tool("setpriv"), "--reuid", "nobody"]
        data = self.folder / "data"
        options = ["--username=test", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        create = [tool("initdb"), "-D", data, *options]
        subprocess.run([*owner, *create], check=True, capture_output=True, cwd="/")
        (data / "pg_hba.conf").write_text("local all all trust\nhost all all samenet trust\n")
        address = "*" if namespace else "127.0.0.1"
        run = [tool("postgres"), "-D", data, "-h", address, "-p", str(self.port)]
        self.process = Process(
            [*namespace, *owner, *run, "-k", self.folder], self.folder / "log", cwd="/"
        )
        wait_until(self._answers, "PostgreSQL")

    def url(self, name="postgres"):
        return f"postgresql://test@127.0.0.1:{self.port}/{name}"

    def _answers(self):
        try:
            psycopg2.connect(self.socket_url).close()
        except psycopg2.OperationalError:
            return False
        return True

    def new_database(self, encoding="UTF8"):
        name = f"test_{uuid.uuid4().hex}"
        with closing(psycopg2.connect(self.url())) as connection:
            connection.autocommit = True
            connection.cursor().execute(
                f"CREATE DATABASE {name} TEMPLATE template0 ENCODING '{encoding}'"
            )
        return self.url(name)

    def crash_and_restart(self):
        self.process.stop(signal.SIGQUIT)
        self.process.start()
        wait_until(self._answers, "PostgreSQL")

    def close(self):
        self.process.stop(signal.SIGQUIT)
        shutil.rmtree(self.folder)


def start_redis(folder):
    port = free_port()
    command = [tool("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    return Process(command, folder / "redis.log", port, cwd=folder)


def start_pgbouncer(folder, postgres):
    """A pooler with Debian's settings, but for handing out connections by the transaction."""
    port = free_port()
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=test\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = any\npool_mode = transaction\n"
    )
    user = ["--user", "nobody"] if os.geteuid() == 0 else []
    command = [tool("pgbouncer"), *user, folder / "pgbouncer.ini"]
    return Process(command, folder / "pgbouncer.log", port)


class Orthanc(Process):
    """A PACS that knows the listener on `listener_port` as SCREENING."""

    def __init__(self, folder, listener_port, **configuration):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        port = free_port()
        modalities = {"screening": {"AET": "SCREENING", "Host": "127.0.0.1", "Port": listener_port}}
        configuration = {
            "DicomModalities": modalities,
            "DicomPort": port,
            "HttpServerEnabled": False,
            **configuration,
        }
        (folder / "orthanc.json").write_text(json.dumps(configuration))
        super().__init__(
            [tool("Orthanc"), "orthanc.json"],
            folder / "log",
            port,
            cwd=folder,
            env=os.environ | NO_DELAY,
        )
        self.peer = f"ORTHANC@127.0.0.1:{port}"

    def store(self, *paths, syntax="-xs"):
        subprocess.run(
            [tool("storescu"), syntax, "127.0.0.1", str(self.port), *paths],
            check=True,
            env=os.environ | NO_DELAY,
        )

    def files(self):
        return list(self.folder.glob("OrthancStorage/??/??/*"))


def search_first(folder):
    """The variable that has Python look for modules in this folder first."""
    folders = filter(None, [str(folder), os.environ.get("PYTHONPATH")])
    return {"PYTHONPATH": os.pathsep.join(folders)}


class FakeClock:
    """A clock for the processes that are given its `variables`. The machine keeps its own."""

    def __init__(self, folder):
        folder.mkdir()
        self.file = folder / "offset"
        self.set("+0")
        # Debian's libfaketime makes Python's own `sleep` fail, unless it fakes every clock.
        (folder / "sitecustomize.py").write_text(
            "import select, time\ntime.sleep = lambda seconds: select.select([], [], [], seconds)\n"
        )
        [library] = Path(tool("faketime")).resolve().parents[1].glob("lib/*/faketime/*MT.so.1")
        self.variables = {
            "LD_PRELOAD": str(library),
            **search_first(folder),
            "FAKETIME_TIMESTAMP_FILE": str(self.file),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }

    def set(self, offset):
        """Moves it to an offset from the true time, such as `-2h` or `+400d`."""
        new = self.file.with_suffix(".new")
        new.write_text(offset)
        new.replace(self.file)


class Site:
    """One installation, used through its commands alone."""

    def __init__(self, folder, variables=None, **settings):
        self.variables = variables or {}
        self.folder = folder
        self.home = folder / "home"
        self.port = free_port()
        self.services = []
        self.web_port = free_port()
        ports = {"port": self.port, "web_port": self.web_port}
        self.settings = {"home": self.home, **ports, "minimum_free_mb": 10, **settings}
        self.program = [SCREENING]

    @property
    def environment(self):
        own = {f"SCREENING_{name.upper()}": str(value) for name, value in self.settings.items()}
        return os.environ | self.variables | own

    def run(self, *arguments, code=0, stdin=None):
        done = subprocess.run(
            [*self.program, *map(str, arguments)],
            input=stdin,
            env=self.environment,
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr
        assert done.returncode == code, done.stderr
        return done

    def start(self, command, *prefix, wait=True):
        log = self.folder / f"{command}-{len(self.services)}.log"
        port = {"worker": None, "web": self.web_port}.get(command, self.port) if wait else None
        self.services.append(
            Process([*prefix, self.program[-1], command], log, port, env=self.environment)
        )
        return self.services[-1]

    def fetch(self, path, port=None):
        port = port or self.settings["metrics_port"]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{port}{path}") as response:
            return response.read().decode()

    def problems(self):
        """What /health complains of. Its status is 503 if there is anything, and else 200."""
        try:
            assert json.loads(self.fetch("/health"))["problems"] == []
        except urllib.error.HTTPError as refusal:
            with refusal:
                assert refusal.status == 503
                return json.load(refusal)["problems"]
        return []

    def storescu(self, *arguments, called="SCREENING"):
        command = [
            tool("storescu"),
            "-aec",
            called,
            "127.0.0.1",
            str(self.port),
            *map(str, arguments),
        ]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | NO_DELAY)

    def status(self):
        return json.loads(self.run("status", "--json").stdout)

    def settled(self, received, seconds=300):
        def counts():
            status = self.status()
            return (status["received"], status["pending"]) == (received, 0) and status

        return wait_until(counts, f"{received} films to be screened", seconds, pause=1)

    def worklist(self, *options):
        return json.loads(self.run("worklist", "--format", "json", *options).stdout)

    def scan(self, *arguments):
        return [
            json.loads(line) for line in self.run("scan", "--json", *arguments).stdout.splitlines()
        ]

    def close(self):
        for service in self.services:
            service.stop()
