"""`screening report`."""

from datetime import datetime
from typing import Annotated

import typer

from screening.commands.common import EmployerOption, IssuerOption, StudyArgument, note, open_store
from screening.commands.output import DocumentFormatOption, FormatOption, Output, OutputOption
from screening.dates import today
from screening.papers import Language, Standard
from screening.rules.recalls import DUE_WITHIN_DAYS, RecallKind

app = typer.Typer(help="Documents, histories, recalls, totals and quality.", no_args_is_help=True)
OnOption = Annotated[
    datetime | None, typer.Option(formats=["%Y-%m-%d"], help="As if today were this day.")
]
WorkerArgument = Annotated[str, typer.Argument(metavar="ID", help="The worker's or patient's ID.")]
LanguageOption = Annotated[
    Language | None, typer.Option(case_sensitive=False, help="The setting's, if left out.")
]
SignerOption = Annotated[str, typer.Option(metavar="NAME", help="Who issues the document.")]


@app.command()
def worker(
    worker_id: WorkerArgument,
    issuer: IssuerOption = None,
    form: FormatOption = None,
    output: OutputOption = None,
) -> None:
    """One worker's exposure, films, readings and progression."""
    from screening.programme.examinations import Examination, worker_history
    from screening.reports.tables import Report
    from screening.store.tables import now
    from screening.store.worklist import Clock

    target = Output.chosen(form, output)
    settings, database = open_store()
    clock = Clock(now(), settings.overdue_days)
    with database.snapshot() as connection:
        about, rows = worker_history(connection, worker_id, issuer, clock)
    report = Report.of("A worker's history", Examination, rows, about)
    target.write(report, settings, database, "history_exported")


@app.command()
def recalls(
    employer: EmployerOption = None,
    kind: Annotated[
        RecallKind | None, typer.Option(case_sensitive=False, help="Only this kind.")
    ] = None,
    within: Annotated[
        int, typer.Option(min=0, max=3650, metavar="DAYS", help="How far ahead 'due' looks.")
    ] = DUE_WITHIN_DAYS,
    on: OnOption = None,
    form: FormatOption = None,
    output: OutputOption = None,
) -> None:
    """Who needs a referral, a retake, a first film or the next one."""
    from screening.programme.lookup import find_employers
    from screening.programme.recalls import recalls
    from screening.reports.lists import recalls_report

    target = Output.chosen(form, output)
    day = on.date() if on else today()
    settings, database = open_store()
    with database.snapshot() as connection:
        employers = find_employers(connection, employer) if employer else []
        found = recalls(connection, settings, day, within, employers)
    rows = [row for row in found if kind in (None, row.kind)]
    target.write(recalls_report(rows, day), settings, database, "recalls_exported")


@app.command()
def employer(
    name: Annotated[
        str | None, typer.Argument(help="The employer. Every one, if left out.")
    ] = None,
    year: Annotated[
        int | None, typer.Option(min=1900, max=9999, help="This year, if left out.")
    ] = None,
    form: FormatOption = None,
    output: OutputOption = None,
) -> None:
    """A year's attendance and totals from signed readings, with nothing about any one worker."""
    from screening.programme.employers import SMALLEST_CELL, Totals, employer_totals
    from screening.programme.lookup import find_employers
    from screening.reports.tables import Report

    target = Output.chosen(form, output)
    settings, database = open_store()
    with database.transaction() as connection:
        employers = find_employers(connection, name) if name else []
        rows = list(employer_totals(connection, year or today().year, employers))
    notes = [
        "Counts are of workers, and rest on readers' signed readings alone.",
        f"Counts under {SMALLEST_CELL} are withheld, so that no one can be identified."
        " So is a count that would reveal one. For referrals, that includes 0.",
    ]
    target.write(
        Report.of("Employer's report", Totals, rows, notes), settings, database, "totals_exported"
    )


@app.command()
def quality(
    recent: Annotated[
        int, typer.Option(min=1, max=3650, metavar="DAYS", help="What counts as lately.")
    ] = 30,
    on: OnOption = None,
    form: FormatOption = None,
    output: OutputOption = None,
) -> None:
    """The models against the readers, and drift in each device's share of flagged films."""
    from screening.programme.quality import quality
    from screening.reports.lists import quality_report

    target = Output.chosen(form, output)
    day = on.date() if on else today()
    settings, database = open_store()
    with database.transaction() as connection:
        rows = list(quality(connection, day, recent))
    target.write(quality_report(rows, day, recent), settings, database, "quality_exported")


@app.command()
def classification(
    study: StudyArgument,
    patient_id: Annotated[str, typer.Option(help="Where several studies share the name.")] = "",
    standard: Annotated[
        Standard | None,
        typer.Option(case_sensitive=False, help="If left out, ilo in English and gbz in Chinese."),
    ] = None,
    language: LanguageOption = None,
    form: DocumentFormatOption = None,
    output: OutputOption = None,
) -> None:
    """A signed study's classification: the ILO's form, or a GBZ 70 report."""
    from screening.programme.signed_studies import signed_study
    from screening.reports.documents.classification import classification_document
    from screening.reports.documents.wording import Wording

    target = Output.for_document(form, output)
    settings, database = open_store()
    say = Wording(language or settings.language)
    with database.snapshot() as connection:
        read = signed_study(connection, study, patient_id)
    standard = standard or say.language.usual_standard
    document = classification_document(read, standard, say, settings.site_name)
    target.write_document(
        document, settings, database, "classification_exported", study=read.study.id
    )


@app.command()
def letter(
    worker_id: WorkerArgument,
    issuer: IssuerOption = None,
    signer: SignerOption = "",
    language: LanguageOption = None,
    form: DocumentFormatOption = None,
    output: OutputOption = None,
) -> None:
    """The letter that tells a worker the result, in plain words."""
    from screening.programme.letters import letter_for
    from screening.reports.documents.letter import letter_document
    from screening.reports.documents.wording import Wording

    target = Output.for_document(form, output)
    settings, database = open_store()
    say = Wording(language or settings.language)
    with database.snapshot() as connection:
        facts = letter_for(connection, worker_id, issuer, settings.recall_months)
    document = letter_document(facts, say, settings.site_name, today(), signer)
    last_study = facts.reported[-1].study
    target.write_document(document, settings, database, "letter_exported", study=last_study.id)
    if any(read.verdict.recheck for read in facts.reported):
        note("The models have flagged this film since it was read: see `worklist --state recheck`.")


@app.command()
def attendance(
    employer: Annotated[str, typer.Argument(help="The employer, as the roster names it.")],
    on: OnOption = None,
    signer: SignerOption = "",
    language: LanguageOption = None,
    form: DocumentFormatOption = None,
    output: OutputOption = None,
) -> None:
    """For an employer: who was examined, and who is due when. It has no findings."""
    from screening.programme.attendance import attendance_list
    from screening.reports.documents.attendance import attendance_document
    from screening.reports.documents.wording import Wording

    target = Output.for_document(form, output)
    day = on.date() if on else today()
    settings, database = open_store()
    say = Wording(language or settings.language)
    with database.snapshot() as connection:
        listed = attendance_list(connection, employer, day, settings.recall_months)
    document = attendance_document(listed, say, settings.site_name, signer)
    target.write_document(document, settings, database, "attendance_exported")
