"""`screening worklist`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from screening.analysis.priority import Priority
from screening.commands.common import open_store, output_stream, parse_when
from screening.errors import ScreeningError


class Format(StrEnum):
    """The forms that the worklist takes."""

    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    HTML = "html"


_SUFFIXES = {".txt": Format.TABLE, ".json": Format.JSON, ".csv": Format.CSV, ".html": Format.HTML, ".htm": Format.HTML}
_TABLE_ROWS = 100


def worklist(
    form: Annotated[
        Format | None, typer.Option("--format", case_sensitive=False, help="By the file's name, or else a table.")
    ] = None,
    output: Annotated[Path | None, typer.Option(dir_okay=False, help="Write to this file.")] = None,
    priority: Annotated[list[Priority] | None, typer.Option(case_sensitive=False, help="Only this priority.")] = None,
    since: Annotated[str | None, typer.Option(metavar="WHEN", help="Received from: a date, timestamp or 7d.")] = None,
    until: Annotated[str | None, typer.Option(metavar="WHEN", help="Received until. A date includes its day.")] = None,
    limit: Annotated[
        int | None, typer.Option(min=0, help=f"At most this many rows; 0 for all. A table shows {_TABLE_ROWS}.")
    ] = None,
    other_objects: Annotated[
        bool, typer.Option("--other-objects", help="Instead, the studies with no radiograph, such as CT.")
    ] = False,
) -> None:
    """Print whom to read first: a row for each study, the gravest and then the oldest first."""
    from screening.reports.formats import WRITERS
    from screening.reports.worklist import Filter, Worklist
    from screening.store import audit
    from screening.store.files import FileStore

    form = form or (_SUFFIXES.get(output.suffix.lower()) if output else Format.TABLE)
    if form is None:
        raise ScreeningError(f"cannot tell the format from the name {output}: add --format {'|'.join(Format)}")
    if limit is None and form == Format.TABLE and not output:
        limit = _TABLE_ROWS
    wanted = Filter(tuple(priority or ()), parse_when(since), parse_when(until, end=True), other_objects)
    settings, database = open_store()
    listed = Worklist(database, FileStore(settings), wanted, limit or None)
    # Excel reads a CSV file as UTF-8 only if it begins with a byte order mark.
    encoding = "utf-8-sig" if form == Format.CSV else "utf-8"
    with output_stream(output, encoding) as stream:
        with database.writing() as connection:
            audit.record(connection, audit.local_user(), "worklist_exported", format=form, rows=len(listed))
        WRITERS[form](listed, stream)
