"""HTML pages that need no other file and no network."""

from typing import Any, TextIO

from screening.notices import NOT_A_DEVICE, STAGE_UNVALIDATED


def write_page(template: str, stream: TextIO, **values: Any) -> None:
    """Every value is escaped."""
    from jinja2 import Environment, PackageLoader, StrictUndefined  # The other formats start faster without it.

    loader = PackageLoader(__package__)
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    stream.writelines(environment.get_template(template).generate(notices=(NOT_A_DEVICE, STAGE_UNVALIDATED), **values))
