"""`screening ingest`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from screening.commands.common import note, open_store
from screening.errors import ScreeningError

PriorsFlag = Annotated[
    bool,
    typer.Option("--priors", help="They are history: list only those with a finding for reading."),
]


def ingest(
    paths: Annotated[
        list[Path],
        typer.Argument(readable=False, help="Files, zips or folders, such as a patient's disc."),
    ],
    wait: Annotated[
        bool, typer.Option("--wait", help="Wait until they are screened, even with no daemon.")
    ] = False,
    priors: PriorsFlag = False,
) -> None:
    """Take in films from disk, as the listener does. They are screened after any live films."""
    from screening.archive.discs import Fate, take_in
    from screening.archive.intake import Intake
    from screening.commands.waiting import wait_for_jobs
    from screening.imaging.media import find_media
    from screening.progress import tracked
    from screening.store.jobs import Lane, in_lane
    from workers.app import Waker, create_app, wake

    settings, database = open_store()
    intake = Intake(settings, database)
    app = create_app(settings)
    waker = Waker(app)
    tally = Counter[Fate]()
    for file in tracked(find_media(paths), "Taking in"):
        taken = take_in(intake, file, is_prior=priors)
        tally[taken.fate] += 1
        if taken.reason:
            note(f"{taken.fate} {taken.name}: {taken.reason}")
        else:
            waker()
    print(", ".join(f"{tally[fate]} {fate}" for fate in Fate))
    wake(app)
    if wait:
        wait_for_jobs(settings, database, in_lane(Lane.BACKFILL))
    elif tally[Fate.STORED]:
        note("`screening serve` screens them, and `screening status` shows how far it is.")
    if tally[Fate.REFUSED]:
        raise ScreeningError("the refused files were not taken in: keep them")
