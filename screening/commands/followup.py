"""`screening followup`."""

from datetime import datetime
from typing import Annotated

import typer

from screening.commands.common import IssuerOption, open_store
from screening.commands.output import FormatOption, Output, OutputOption
from screening.dates import today
from screening.rules.followup import Event
from screening.text import person_name

app = typer.Typer(help="Record and list what became of referrals.", no_args_is_help=True)
_WORKER = "The worker's or patient's ID."


@app.command()
def add(
    worker: Annotated[str, typer.Argument(help=_WORKER)],
    event: Annotated[
        Event, typer.Argument(metavar="EVENT", case_sensitive=False, help=f"{', '.join(Event)}.")
    ],
    by: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who did it. You, if left out.")
    ] = None,
    on: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], help="Its day. Today, if left out.")
    ] = None,
    note: Annotated[
        str, typer.Option(help="A remark. `diagnosed` and `cleared` need their reason here.")
    ] = "",
    issuer: IssuerOption = None,
) -> None:
    """Record one event. `diagnosed` and `cleared` end a referral, and `left` ends the recalls."""
    from screening.programme.examinations import films_in_doubt
    from screening.programme.followup import record
    from screening.programme.lookup import find_person
    from screening.store.audit import local_user

    day = on.date() if on else today()
    done_by = local_user() if by is None else by
    _, database = open_store()
    with database.writing() as connection:
        person = find_person(connection, worker, issuer)
        before, after = record(connection, person, event, on=day, by=done_by, note=note)
        in_doubt = films_in_doubt(connection, person.identity)
    who = f"{person.identity.patient_id} {person_name(person.identity.name)}".rstrip()
    print(f"Recorded: {event} on {day}, for {who}.")
    if after.referrals:
        print(f"The referral is open. Still owed: {after.owed(today())}.")
    elif before.referrals:
        print("This ends the referral.")
    else:
        print("No referral is open.")
    if after.has_left:
        print("No further film is due.")
    if in_doubt:
        print(f"It does not apply to the studies in doubt. {in_doubt}")


@app.command("list")
def list_events(
    worker: Annotated[str | None, typer.Argument(help=f"{_WORKER} Everyone, if left out.")] = None,
    issuer: IssuerOption = None,
    form: FormatOption = None,
    output: OutputOption = None,
) -> None:
    """List the events, oldest first. `report recalls` shows what is still owed."""
    from screening.programme.followup import listed
    from screening.programme.lookup import find_person
    from screening.reports.lists import followup_report

    target = Output.chosen(form, output)
    settings, database = open_store()
    with database.snapshot() as connection:
        person = None if worker is None else find_person(connection, worker, issuer)
        rows = listed(connection, person)
    target.write(followup_report(rows), settings, database, "followup_exported")
