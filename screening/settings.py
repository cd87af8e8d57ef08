"""Settings, from `SCREENING_*` variables or a TOML file. A variable wins over the file."""

import os
import re
import tomllib
from ipaddress import ip_address, ip_network
from pathlib import Path
from string import Formatter
from typing import Annotated, Any, NamedTuple

from pydantic import (
    BaseModel,
    BeforeValidator,
    DirectoryPath,
    Field,
    FilePath,
    IPvAnyNetwork,
    PositiveInt,
    ValidationError,
    field_validator,
)

from screening.errors import ScreeningError
from screening.papers import Language
from screening.text import LONGEST_TEXT

PREFIX = "SCREENING_"
FILE_NAME = "screening.toml"
DEFAULT_HOME = "~/.local/share/screening"
_PEER = re.compile(r"(?P<title>[ -\[\]-~]{1,16})@\[?(?P<host>[^@\s\[\]]+)\]?:(?P<port>\d{1,5})")
_LONGEST_AE_TITLE = 16
_HIGHEST_PORT = 65535
_MOST_DAYS = 36500
_MINUTES_IN_A_DAY = 1440
_VIEWER_GAPS = ("study_instance_uid", "accession_number", "patient_id")
_OVERDUE_DAYS = {"urgent": 1, "high": 7, "review": 14, "routine": 30}
_RECALL_MONTHS = {"silica": 12, "asbestos": 12, "coal": 24, "*": 12}


class Peer(NamedTuple):
    """Another DICOM service."""

    ae_title: str
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.ae_title}@{self.host}:{self.port}"


def _as_peer(value: Any) -> Any:
    """Reads `AE_TITLE@HOST:PORT`."""
    if not isinstance(value, str):
        return value
    found = _PEER.fullmatch(value.strip())
    if not (found and 0 < int(found["port"]) <= _HIGHEST_PORT):
        raise ValueError("write it as AE_TITLE@HOST:PORT, such as PACS@10.0.0.5:104")
    return found.groups()


def _as_list(value: Any) -> Any:
    """Reads `A,B`, which is how a variable holds a list."""
    if not isinstance(value, str):
        return value
    return [item.strip() for item in value.split(",") if item.strip()]


def _as_table(value: Any) -> Any:
    """Reads `A=1,B=2`, which is how a variable holds a table. A value with no key is for `*`."""
    if not isinstance(value, str):
        return value
    table = {}
    for item in _as_list(value):
        key, _, entry = item.rpartition("=")
        table[key or "*"] = entry
    return table


class Settings(
    BaseModel, frozen=True, extra="forbid", str_strip_whitespace=True, validate_default=True
):
    """Every setting. docs/settings.md describes them."""

    home: Path = Path(DEFAULT_HOME)
    database_url: str | None = None
    broker_url: str | None = None
    host: str = "127.0.0.1"
    port: int = Field(default=11112, ge=1, le=_HIGHEST_PORT)
    ae_title: str = "SCREENING"
    allowed_senders: Annotated[tuple[str, ...], BeforeValidator(_as_list)] = ()
    max_associations: int = Field(default=100, ge=1)
    tls_certificate: FilePath | None = None
    tls_key: FilePath | None = None
    tls_client_ca: FilePath | None = None
    character_sets: Annotated[dict[str, str], BeforeValidator(_as_table)] = {}
    lease_seconds: int = Field(default=90, ge=5, le=3600)
    stall_seconds: int = Field(default=120, ge=10, le=3600)
    minimum_free_mb: int = Field(default=1024, ge=0)
    retention_days: int | None = Field(default=None, ge=1, le=_MOST_DAYS)
    metrics_host: str = "127.0.0.1"
    metrics_port: int | None = Field(default=None, ge=1, le=_HIGHEST_PORT)
    pacs: Annotated[Peer | None, BeforeValidator(_as_peer)] = None
    send_results_to: Annotated[Peer | None, BeforeValidator(_as_peer)] = None
    commitment_peers: Annotated[
        tuple[Annotated[Peer, BeforeValidator(_as_peer)], ...], BeforeValidator(_as_list)
    ] = ()
    pacs_tls_ca: FilePath | None = None
    double_reading: bool = False
    overdue_days: Annotated[dict[str, PositiveInt], BeforeValidator(_as_table)] = {}
    recall_months: Annotated[
        dict[str, Annotated[int, Field(ge=1, le=120)]], BeforeValidator(_as_table)
    ] = {}
    site_name: str = Field(default="", max_length=LONGEST_TEXT)
    language: Language = Language.ENGLISH
    pdf_font: FilePath | None = None
    web_host: str = "127.0.0.1"
    web_port: int = Field(default=8480, ge=1, le=_HIGHEST_PORT)
    web_names: Annotated[tuple[str, ...], BeforeValidator(_as_list)] = ()
    web_tls_certificate: FilePath | None = None
    web_tls_key: FilePath | None = None
    web_proxies: Annotated[tuple[IPvAnyNetwork, ...], BeforeValidator(_as_list)] = ()
    web_idle_minutes: int = Field(default=30, ge=2, le=_MINUTES_IN_A_DAY)
    web_upload_mb: int = Field(default=1024, ge=1)
    standard_films: DirectoryPath | None = None
    pacs_viewer_url: str | None = None

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().absolute()

    @field_validator("ae_title")
    @classmethod
    def _dicom_title(cls, title: str) -> str:
        is_plain = title.isascii() and title.isprintable() and "\\" not in title
        if not (is_plain and 0 < len(title) <= _LONGEST_AE_TITLE):
            raise ValueError("DICOM allows 1 to 16 ASCII characters, and no backslash")
        return title

    @field_validator("allowed_senders")
    @classmethod
    def _well_formed(cls, senders: tuple[str, ...]) -> tuple[str, ...]:
        for sender in senders:
            title, _, network = sender.rpartition("@")
            if not title:
                raise ValueError(f"write {sender!r} as AE_TITLE@ADDRESS, such as PACS@10.0.0.5")
            ip_network(network, strict=False)
        return senders

    @field_validator("overdue_days")
    @classmethod
    def _by_priority(cls, days: dict[str, int]) -> dict[str, int]:
        given = {name.strip().lower(): min(value, _MOST_DAYS) for name, value in days.items()}
        days = _OVERDUE_DAYS | given
        if len(days) > len(_OVERDUE_DAYS):
            raise ValueError(
                f"the priorities are {', '.join(_OVERDUE_DAYS)}: write it as high=3,review=10"
            )
        return days

    @field_validator("recall_months")
    @classmethod
    def _by_dust(cls, months: dict[str, int]) -> dict[str, int]:
        return _RECALL_MONTHS | {name.strip().casefold(): value for name, value in months.items()}

    @field_validator("pacs_viewer_url")
    @classmethod
    def _link_with_gaps(cls, url: str | None) -> str | None:
        if url is None:
            return None
        if not re.match(r"https?://[^/{}\s]+(/|\?|$)", url):
            raise ValueError("it must begin with http:// or https://, and a host")
        for _, gap, form, conversion in Formatter().parse(url):
            if form or conversion or gap not in (None, *_VIEWER_GAPS):
                gaps = ", ".join(f"{{{name}}}" for name in _VIEWER_GAPS)
                raise ValueError(f"the gaps that it may have are {gaps}")
        return url

    def character_set(self, ae_title: str) -> str | None:
        """The character set that overrules this sender's headers, if one is set."""
        return self.character_sets.get(ae_title, self.character_sets.get("*"))

    def allows(self, ae_title: str, address: str) -> bool:
        """Whether this sender may connect. With no list, this machine alone may."""
        peer = ip_address(address)
        peer = getattr(peer, "ipv4_mapped", None) or peer
        if not self.allowed_senders:
            return peer.is_loopback
        for sender in self.allowed_senders:
            title, _, network = sender.rpartition("@")
            if title in ("*", ae_title) and peer in ip_network(network, strict=False):
                return True
        return False


def load_settings() -> Settings:
    """Reads the variables and the settings file.

    The file is the one that `SCREENING_CONFIG` names, or else `screening.toml` in the data folder.
    """
    environment = {name: os.environ.get(PREFIX + name.upper()) for name in Settings.model_fields}
    variables = {name: value for name, value in environment.items() if value}
    named = os.environ.get(PREFIX + "CONFIG")
    file = Path(named or Path(variables.get("home", DEFAULT_HOME), FILE_NAME)).expanduser()
    written = _read_toml(file) if named or file.exists() else {}
    try:
        return Settings.model_validate(written | variables)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        where = PREFIX + name.upper() if name in variables else f"{name} in {file}"
        cause = problem["msg"].removeprefix("Value error, ")
        raise ScreeningError(f"bad setting {where}: {cause}") from error


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        written = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise ScreeningError(f"cannot read the settings in {file}: {error}") from error
    return {name.lower(): value for name, value in written.items()}
