"""`screening reading`."""

from typing import TYPE_CHECKING, Annotated

import typer

from screening.commands.common import (
    DryRunFlag,
    EncodingOption,
    SheetArgument,
    StudyArgument,
    dry_run_prefix,
    open_store,
    parse_when,
    refuse_rows,
)
from screening.commands.output import Format, FormatOption, Output, OutputOption
from screening.errors import ScreeningError
from screening.rules.readings import in_words, reader_key
from screening.rules.verdict import Outcome, ReadingState, Verdict
from screening.standards.symbols import Abnormality, Defect, Symbol
from screening.text import person_name

if TYPE_CHECKING:
    from screening.programme.signing import Signature
    from screening.store.studies import Study

app = typer.Typer(
    help="Record, withdraw and export readers' ILO classifications.", no_args_is_help=True
)
ReplaceFlag = Annotated[
    bool, typer.Option("--replace", help="Keep nothing of the same reader's earlier reading.")
]
PatientIdOption = Annotated[str, typer.Option(help="Checked against the study's, if given.")]
PlaquesOption = Annotated[
    list[str] | None,
    typer.Option(help="Such as 'in_profile calcified + face_on + diaphragm + extent 2 + width b'."),
]
ThickeningOption = Annotated[
    list[str] | None, typer.Option(help="Diffuse pleural thickening, written like plaques.")
]
_ANSWERS = {True: "yes", False: "no", None: ""}
_STATES = {
    ReadingState.UNREAD: "A newer film in the study is still unread.",
    ReadingState.READ_ONCE: "The study has one reading.",
    ReadingState.DISPUTED: "The readers disagree: the study waits for another.",
    ReadingState.AGREED: "The readings agree, and the study is signed.",
}


@app.command()
def add(
    study: StudyArgument,
    reader: Annotated[
        str, typer.Option(help="Who signs. The same reader's later reading amends the earlier.")
    ],
    profusion: Annotated[
        str, typer.Option(help="Such as 1/0. It follows from the zones, if left out.")
    ] = "",
    shape: Annotated[str, typer.Option(help="Such as q/p.")] = "",
    zone: Annotated[
        list[str] | None, typer.Option(help="Such as RU=1/1, or 'RU=1/1 50%' for part of a zone.")
    ] = None,
    large_opacity: Annotated[str, typer.Option(help="A, B or C.")] = "",
    largest_mm: Annotated[
        str, typer.Option(help="The largest opacity's axes, such as 25x15.")
    ] = "",
    aggregation: Annotated[
        bool | None,
        typer.Option("--aggregation/--no-aggregation", help="Small opacities run together."),
    ] = None,
    plaques: Annotated[
        str, typer.Option(help="yes, heart_or_diaphragm, over_half_chest_wall, shaggy_heart.")
    ] = "",
    stage: Annotated[
        str, typer.Option(help="0, I, II or III. It follows from the zones, if left out.")
    ] = "",
    quality: Annotated[str, typer.Option(help="1 to 4, where 4 is unreadable.")] = "",
    finding: Annotated[
        str, typer.Option(help="Other disease: tuberculosis, pneumonia, covid19 or other.")
    ] = "",
    note: Annotated[
        str, typer.Option(help="A remark. An amendment needs one to end a referral.")
    ] = "",
    defects: Annotated[list[str] | None, typer.Option(help=f"Any of: {', '.join(Defect)}.")] = None,
    affected_zones: Annotated[
        list[str] | None, typer.Option(help="Zones with small opacities, ungraded: 'RU LU'.")
    ] = None,
    plaques_right: PlaquesOption = None,
    plaques_left: PlaquesOption = None,
    thickening_right: ThickeningOption = None,
    thickening_left: ThickeningOption = None,
    angle_obliteration: Annotated[
        list[str] | None, typer.Option(help="Obliterated costophrenic angles: R, L or 'R L'.")
    ] = None,
    symbols: Annotated[
        list[str] | None,
        typer.Option(help=f"Any of: {' '.join(Symbol)}. 'no tb' takes one back."),
    ] = None,
    abnormalities: Annotated[
        list[str] | None, typer.Option(help=f"Any of: {', '.join(Abnormality)}.")
    ] = None,
    see_physician: Annotated[
        bool | None,
        typer.Option("--see-physician/--no-see-physician", help="The worker should see one."),
    ] = None,
    reading_type: Annotated[str, typer.Option(help="NIOSH's A, B or F.")] = "",
    patient_id: PatientIdOption = "",
    replace: ReplaceFlag = False,
) -> None:
    """Sign one reading. An amendment keeps what it does not mention: give `none` to clear that."""
    from screening.programme.reading_sheets import read_submission
    from screening.programme.signing import sign
    from screening.sheets.rows import Row
    from screening.store import verdicts

    lists = {
        "defects": defects,
        "affected_zones": affected_zones,
        "plaques_right": plaques_right,
        "plaques_left": plaques_left,
        "thickening_right": thickening_right,
        "thickening_left": thickening_left,
        "angle_obliteration": angle_obliteration,
        "symbols": symbols,
        "abnormalities": abnormalities,
    }
    cells = {
        **{column: " + ".join(values or ()) for column, values in lists.items()},
        "see_physician": _ANSWERS[see_physician],
        "reading_type": reading_type,
        "profusion": profusion,
        "shape": shape,
        "large_opacity": large_opacity,
        "largest_mm": largest_mm,
        "aggregation": _ANSWERS[aggregation],
        "plaques": plaques,
        "stage": stage,
        "quality": quality,
        **_zone_cells(zone or []),
        "finding": finding,
        "note": note,
        "study_instance_uid": study,
        "patient_id": patient_id,
    }
    row = Row("", {name: cell.strip() for name, cell in cells.items()})
    submission = read_submission(row, reader, replace=replace)
    settings, database = open_store()
    with database.writing() as connection:
        signature = sign(connection, submission, to_pacs=bool(settings.send_results_to))
        [verdict] = verdicts.of_studies(connection, [signature.study.id]).values()
    _print_signature(signature, verdict, signature.reader)


def _zone_cells(options: list[str]) -> dict[str, str]:
    from screening.sheets.forms import ZONE_COLUMNS

    cells = {}
    for option in options:
        name, _, grade = option.partition("=")
        column = name.strip().lower()
        if column in cells or column not in ZONE_COLUMNS or not grade.strip():
            raise ScreeningError(
                "write each --zone once, as RU=1/1. The zones are RU, RM, RL, LU, LM and LL"
            )
        cells[column] = grade
    return cells


def _whose(study: "Study") -> str:
    person = f"{study.shown_id} {person_name(study.shown_name)}"
    return f"{person if person.strip() else 'no one known'}, {study.taken_on}"


def _print_signature(signature: "Signature", verdict: Verdict, reader: str) -> None:
    study = signature.study
    by_reader = {reader_key(each.reading.reader): each for each in verdict.current}
    own = by_reader[reader_key(reader)]
    parts = (in_words(own.classification), own.reading.opinion.other_disease)
    words = ", ".join(filter(None, parts))
    whose = _whose(study)
    print(f"{signature.effect.capitalize()}: {words}, for {whose}. {_STATES[verdict.state]}")
    if signature.changes:
        print(f"Changed: {', '.join(signature.changes)}.")
    if verdict.state == ReadingState.READ_ONCE and not verdict.is_signed:
        print("A second reading is due.")
    if signature.ended_referral:
        print("This ends the study's referral.")
    elif signature.leaves_referral_open:
        print(f"The referral stays open: {verdict.conclusion}.")
        print("Its reader can end it by an amendment that gives the reason in --note.")
    elif verdict.outcome == Outcome.REFERRAL:
        print("The study is a referral.")


@app.command()
def withdraw(
    study: StudyArgument,
    reader: Annotated[str, typer.Option(help="Whose reading it is.")],
    reason: Annotated[str, typer.Option(help="Why it is withdrawn.")],
    patient_id: PatientIdOption = "",
) -> None:
    """Take back a reading that was signed in error. It stays on record, and counts for nothing."""
    from screening.programme import signing
    from screening.programme.lookup import find_study

    settings, database = open_store()
    with database.writing() as connection:
        before = find_study(connection, study, patient_id)
        after, ended_referral = signing.withdraw(
            connection, before, reader, reason, to_pacs=bool(settings.send_results_to)
        )
    state = "signed" if after.signed else "not signed"
    print(f"Withdrawn: the reading by {reader}, for {_whose(after)}. The study is {state}.")
    if ended_referral:
        print("This ends the study's referral.")
    elif after.outcome == Outcome.REFERRAL:
        print(f"The study is a referral: {after.conclusion}.")


@app.command("import")
def import_file(
    file: SheetArgument,
    reader: Annotated[str, typer.Option(help="For the rows that name no reader.")] = "",
    dry_run: DryRunFlag = False,
    encoding: EncodingOption = "utf-8",
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HEADING=COLUMN", help="What a heading means, such as Film=accession_number."
        ),
    ] = None,
    replace: ReplaceFlag = False,
) -> None:
    """Sign the readings in a filled-in XLSX worklist.

    It can be repeated. Each bad row is named and left out.
    """
    from screening.programme.reading_sheets import import_sheet
    from screening.programme.signing import Effect

    settings, database = open_store()
    report = import_sheet(
        database,
        file,
        reader=reader,
        encoding=encoding,
        dry_run=dry_run,
        replace=replace,
        columns=column or (),
        to_pacs=bool(settings.send_results_to),
    )
    counts = report.counts
    unchanged = counts[Effect.UNCHANGED] + counts[Effect.SUPERSEDED]
    print(
        f"{dry_run_prefix(dry_run=dry_run)}Readings: {counts[Effect.ADDED]} added,"
        f" {counts[Effect.AMENDED]} amended, {unchanged} unchanged, {report.blank} blank."
        f" Bad rows: {len(report.problems)}."
    )
    for remark in report.remarks:
        print(remark)
    refuse_rows(report.problems)


@app.command()
def sign_waiting(dry_run: DryRunFlag = False) -> None:
    """Once double reading is off, sign the studies that were read once while it was on."""
    from screening.programme import reading_rule

    settings, database = open_store()
    to_pacs = bool(settings.send_results_to)
    signed = reading_rule.sign_waiting(database, dry_run=dry_run, to_pacs=to_pacs)
    print(f"{dry_run_prefix(dry_run=dry_run)}Studies signed by one reading: {len(signed)}.")
    for study in signed:
        whose = f"{study.shown_id}  {person_name(study.shown_name)}"
        print(f"{whose}  {study.accession_number}  {study.conclusion}")


@app.command()
def export(
    form: FormatOption = None,
    output: OutputOption = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="Studies with a reading signed or withdrawn from then."),
    ] = None,
) -> None:
    """Write the readings as they were given, amended and withdrawn ones too."""
    from screening.programme.reading_sheets import (
        EXPORT_COLUMNS,
        NARROW_COLUMNS,
        exported,
        with_details,
    )
    from screening.reports.tables import Report

    target = Output.chosen(form, output)
    start = parse_when(since)
    settings, database = open_store()
    rows = exported(database, start)
    if target.form in (Format.TABLE, Format.PDF):
        report = Report("Readings", NARROW_COLUMNS, map(with_details, rows))
    else:
        report = Report("Readings", EXPORT_COLUMNS, rows)
    target.write(report, settings, database, "readings_exported")
