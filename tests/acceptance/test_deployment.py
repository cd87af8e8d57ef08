"""The package and the files in deploy/, used as a hospital would."""

import configparser
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest
import yaml

from screening.settings import Settings
from tests import films
from tests.browser import PASSWORD
from tests.servers import Orthanc, Process, Site, free_port, is_open, tool, wait_until

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """The wheel, built from the source distribution, with the libraries but not the checkout."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, ROOT],
        check=True,
        capture_output=True,
    )
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "venv/bin/python"]
    subprocess.run(
        [*pip, "install", "--no-deps", "--no-index", *tmp_path.glob("*.whl")],
        check=True,
        capture_output=True,
    )
    (next(tmp_path.glob("venv/lib/*/site-packages")) / "libraries.pth").write_text(
        sysconfig.get_path("purelib")
    )
    return tmp_path / "venv/bin/screening"


def files_of_the_station(package):
    paths = (path.relative_to(package) for path in (package / "web").rglob("*.*"))
    return {path for path in paths if "__pycache__" not in path.parts}


def test_the_installed_wheel_does_the_main_job_and_connects_to_its_own_services_alone(
    installed, postgres, redis_server, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    # A first start, which compiles the networks. Nothing tells a library that it is under test.
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("CI", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    where = subprocess.check_output(
        [installed.with_name("python"), "-c", "import screening; print(screening.__file__)"],
        text=True,
    )
    assert where.startswith(str(tmp_path))
    site = Site(
        tmp_path,
        database_url=postgres.new_database(),
        broker_url=f"redis://127.0.0.1:{redis_server.port}/0",
    )
    site.program = [installed]
    pacs = Orthanc(tmp_path / "orthanc", site.port)
    site.settings |= {"send_results_to": pacs.peer, "metrics_port": free_port()}
    watch = [
        tool("strace"),
        "-D",
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=connect,sendto,sendmsg,sendmmsg",
        "-o",
        tmp_path / "calls",
    ]
    try:
        daemon = site.start("serve", *watch)
        site.run("user", "add", "Ada", "--role", "admin", "--password-stdin", stdin=PASSWORD)
        site.storescu(
            films.save(films.wrap(films.chest()), tmp_path / "chest.dcm")
        ).check_returncode()
        wait_until(lambda: daemon.events("results sent"), "the result to reach the PACS")
        assert [(row["status"], row["priority"]) for row in site.worklist()] == [
            ("screened", "urgent")
        ]
        assert "<img" in site.run("worklist", "--format", "html").stdout
        wait_until(lambda: is_open(site.web_port), "the station")
        assert "Sign in" in site.fetch("/", site.web_port)
        [package] = tmp_path.glob("venv/lib/*/site-packages/screening")
        assert files_of_the_station(package) == files_of_the_station(ROOT / "screening")
    finally:
        site.close()
        pacs.stop()
    reached = re.findall(
        r'sin6?_port=htons\((\d+)\).*?"([\d.:a-f]+)"', (tmp_path / "calls").read_text()
    )
    # getaddrinfo ranks the wildcard addresses by "connecting" to their port 0, which sends nothing.
    assert set(reached) - {("0", "0.0.0.0"), ("0", "::")} == {
        (str(port), "127.0.0.1") for port in (postgres.port, redis_server.port, pacs.port)
    }


def test_the_commands_of_the_compose_file(site, postgres, tmp_path):
    compose = (DEPLOY / "compose.yaml").read_text()
    services = yaml.safe_load(re.sub(r"\$\{\w+:\?.*?\}", "chosen", compose))["services"]
    assert not any("ports" in services[name] for name in ("postgres", "redis", "worker"))
    assert re.findall(r"\$\{\w+(?::?-[^}]*)?\}", compose) == []
    port = free_port()
    redis = Process(
        [*services["redis"]["command"], "--bind", "127.0.0.1", "--port", str(port)],
        tmp_path / "redis.log",
        port,
        cwd=tmp_path,
    )
    given = {
        name.removeprefix("SCREENING_").lower(): value
        for name, value in services["web"]["environment"].items()
    }
    assert given.keys() - Settings.model_fields.keys() == {"pgpassword"}
    [published] = services["web"]["ports"]
    [browsers] = yaml.safe_load(compose)["networks"]["browsers"]["ipam"]["config"]
    assert (published, given["web_proxies"]) == ("127.0.0.1:8480:8480", browsers["gateway"])
    site.settings |= {
        "database_url": postgres.new_database(),
        "broker_url": given["broker_url"].replace("redis:6379", f"127.0.0.1:{port}"),
    }
    try:
        site.run(*services["migrate"]["command"])
        site.run(*services["listener"]["healthcheck"]["test"][2:], code=1)
        site.run("user", "add", "Ada", "--role", "admin", "--password-stdin", stdin=PASSWORD)
        assert "screening web" in site.run("doctor", "station", code=1).stdout
        for name in ("listener", "worker", "web"):
            site.start(*services[name]["command"])
            site.run(*services[name]["healthcheck"]["test"][2:])
        site.storescu(films.save(films.wrap(films.chest()), tmp_path / "chest.dcm"))
        assert site.settled(1)["screened"] == 1
    finally:
        redis.stop()
    site.run(*services["worker"]["healthcheck"]["test"][2:], code=1)


def read_unit(name):
    parser = configparser.ConfigParser(strict=False, interpolation=None)
    parser.read(DEPLOY / "systemd" / name)
    return parser


def test_the_gpu_driver_is_loaded_before_the_service_is_confined():
    service = read_unit("screening@.service")["Unit"]
    for relation in ("Wants", "After"):
        assert "screening-gpu.service" in service[relation].split()
    loader = read_unit("screening-gpu.service")["Service"]
    assert loader["Type"] == "oneshot"
    assert "nvidia-modprobe --unified-memory" in loader["ExecStart"]
    assert "User" not in loader


def test_the_commands_of_the_systemd_units_with_the_example_settings(site, tmp_path, monkeypatch):
    def command(unit, key):
        line = read_unit(unit)["Service"][key]
        return shlex.split(line.replace("%i", "serve").replace("/var/backups", str(tmp_path)))[1:]

    example = (DEPLOY / "screening.toml").read_text()
    Settings.model_validate(
        tomllib.loads(re.sub(r"^# (\w+ = )", r"\1", example, flags=re.MULTILINE))
    )
    monkeypatch.setenv("SCREENING_CONFIG", str(DEPLOY / "screening.toml"))
    site.settings["metrics_port"] = free_port()
    site.run(*command("screening@.service", "ExecStartPre"))
    daemon = site.start(*command("screening@.service", "ExecStart"))
    site.storescu(films.save(films.wrap(films.speckle()), tmp_path / "film.dcm"))
    site.settled(1)
    assert "1 new files" in site.run(*command("screening-backup.service", "ExecStart")).stdout
    alerted = set(re.findall(r"screening_\w+", (DEPLOY / "prometheus" / "alerts.yaml").read_text()))
    assert alerted <= set(re.findall(r"^\w+", site.fetch("/metrics"), re.MULTILINE))
    assert daemon.stop() == os.EX_OK
