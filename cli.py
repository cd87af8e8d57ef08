"""The `screening` command."""

import os
import sys

import typer

from screening.commands import (
    audit,
    calibrate,
    db,
    doctor,
    evaluate,
    followup,
    ingest,
    models,
    pacs,
    reading,
    report,
    reprocess,
    roster,
    scan,
    services,
    simulate,
    status,
    train,
    user,
    worklist,
)
from screening.errors import ScreeningError
from screening.logs import silence_libraries

app = typer.Typer(
    help="Chest X-ray screening for occupational health. "
    "Not a certified medical device: a reader reads every film.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    services.serve,
    services.listen,
    services.worker,
    services.web,
    scan.scan,
    ingest.ingest,
    status.status,
    worklist.worklist,
    reprocess.reprocess,
    train.train,
    evaluate.evaluate,
    calibrate.calibrate,
    simulate.simulate,
    db.backup,
    doctor.doctor,
):
    app.command()(command)
app.add_typer(roster.app, name="roster")
app.add_typer(reading.app, name="reading")
app.add_typer(followup.app, name="followup")
app.add_typer(report.app, name="report")
app.add_typer(user.app, name="user")
app.add_typer(pacs.app, name="pacs")
app.add_typer(models.app, name="models")
app.add_typer(audit.app, name="audit")
app.add_typer(db.app, name="db")


def main() -> None:
    """Runs a command. What the user can mend is reported in one line."""
    # Everything that we write may hold patient data.
    os.umask(0o077)
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    silence_libraries()
    try:
        app()
    except (ScreeningError, OSError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
