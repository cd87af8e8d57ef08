"""`screening doctor`."""

import typer

from screening.errors import ScreeningError


def doctor() -> None:
    """Check the whole installation, and say how to mend what is wrong. Exits with 1 if anything is."""
    from screening.commands.checks import CHECKS
    from screening.settings import load_settings
    from screening.store.database import Database

    settings = load_settings()
    database, failures = Database(settings), 0
    for name, check in CHECKS.items():
        try:
            print(f"ok    {name}: {check(settings, database)}", flush=True)
        except (ScreeningError, OSError) as error:
            failures += 1
            print(f"FAIL  {name}: {error}", flush=True)
    if failures:
        raise typer.Exit(1)
