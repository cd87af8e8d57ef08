"""No row, column or sheet of a CSV or XLSX file is lost in silence."""

import csv
import io
import tracemalloc
import zipfile
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from screening.errors import ScreeningError
from screening.sheets.headings import parse_mapping
from screening.sheets.rows import read_rows, read_table

HEADER = ["worker_id", "name", "job", "note"]
WORKER = ["W1", "Test One", "driller", "none"]


@pytest.fixture(scope="module")
def as_csv(tmp_path_factory):
    path = tmp_path_factory.mktemp("sheets") / "list.csv"

    def as_csv(text):
        path.write_bytes(text.encode())
        return path

    return as_csv


@pytest.fixture
def as_xlsx(tmp_path):
    def as_xlsx(hidden=(), extra_xml="", **sheets):
        book = Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            sheet.sheet_state = "hidden" if title in hidden else "visible"
            for row in rows:
                sheet.append(row)
        plain = io.BytesIO()
        book.save(plain)
        path = tmp_path / "list.xlsx"
        end = b"</sheetData>"
        with zipfile.ZipFile(plain) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
            for name in old.namelist():
                new.writestr(name, old.read(name).replace(end, extra_xml.encode() + end))
        return path

    return as_xlsx


@given(
    separator=st.sampled_from([",", ";", "\t", ", "]),
    ending=st.sampled_from(["\n", "\r\n"]),
    row=st.integers(0, 4),
    column=st.integers(0, 3),
    second=st.sampled_from(["{}", '"{}', '{}"', '"{}"']),
    second_column=st.integers(1, 3),
)
def test_a_stray_quote_is_named_by_its_line(
    as_csv, separator, ending, row, column, second, second_column
):
    rows = [WORKER.copy() for _ in range(5)]
    rows[row][column] = '"' + rows[row][column]
    if row < 4:
        rows[4][second_column] = second.format(WORKER[second_column])
    text = ending.join(map(separator.join, [HEADER, *rows]))
    with pytest.raises(ScreeningError, match=f"line {row + 2}: a quote"):
        read_rows(as_csv(text), ["worker_id"])


def test_also_in_a_long_file_and_in_the_header(as_csv):
    rows = "W2,B,driller,\n" * 20_000
    with pytest.raises(ScreeningError, match="line 2: a quote"):
        read_rows(as_csv(f'worker_id,name,job,note\nW1,"A,driller,\n{rows}'), ["worker_id"])
    with pytest.raises(ScreeningError, match="line 1: a quote"):
        read_rows(as_csv('"worker_id,name\nW1,A\n'), ["worker_id"])


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_quotes_and_line_breaks_that_are_meant_stay(as_csv, separator, quoting):
    notes = ['5 ft 6"', '"Big" John', "scar,\nold, healed, left, apical", 'a;b, "c\n\nd', "end"]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting)
    writer.writerows([["Worker\nID", *HEADER[1:]], *([*WORKER[:3], note] for note in notes)])
    rows = read_rows(as_csv(text.getvalue()), ["worker_id"])
    assert [row.text("note") for row in rows] == notes


def test_a_quote_within_a_typed_cell_stays(as_csv):
    [row] = read_rows(as_csv('worker_id,note\n"W1" ,5 ft 6"'), ["worker_id"])
    assert row.cells == {"worker_id": "W1", "note": '5 ft 6"'}


@pytest.mark.parametrize(
    "other", [[["Staff no.", *HEADER[1:]], WORKER], [list("甲乙丙丁"), WORKER], [WORKER, WORKER]]
)
def test_a_second_list_under_another_header_is_named(as_xlsx, other):
    with pytest.raises(ScreeningError, match="sheet South needs a header line"):
        read_rows(as_xlsx(North=[HEADER, WORKER], South=other), ["worker_id"])


def test_notes_and_hidden_sheets_are_listed_and_stop_nothing(as_xlsx):
    sheets = {"Notes": [["Made by HR"], ["Total", 1]], "Old": [HEADER, WORKER], "Empty": []}
    path = as_xlsx(North=[HEADER, WORKER], hidden=["Old"], **sheets)
    assert len(read_rows(path, ["worker_id"])) == 1
    unread = read_table(path, ["worker_id"]).unread_sheets
    assert [(sheet.title, sheet.reason[:9]) for sheet in unread] == [
        ("Notes", "needs a h"),
        ("Old", "is hidden"),
    ]


def test_filled_columns_that_are_not_used_can_be_named(as_csv):
    path = as_csv("worker_id,Large Opacities,,empty,#,job\nW1,B,x,,1,driller\n")
    unused = read_table(path, ["worker_id"]).unused_columns(["worker_id", "job"])
    assert [str(column).rpartition(": ")[2] for column in unused] == [
        "column 'Large Opacities'",
        "column 3 (with no heading)",
        "column '#'",
    ]


def test_the_users_mapping_wins(as_csv, as_xlsx):
    mapping = parse_mapping(["emp  #=worker_id", "Job=Trade", "Mobile=ignore"], HEADER)
    path = as_csv("ID,Emp #,Trade,Mobile\n7,0041,driller,555\n")
    table = read_table(path, ["worker_id"], {"id": "worker_id"}, mapping=mapping)
    assert table.rows[0].cells == {"worker_id": "0041", "job": "driller"}
    assert [column.heading for column in table.unused_columns(HEADER)] == ["ID"]

    path = as_xlsx(North=[HEADER, WORKER], South=[["Staff no.", "name"], ["W2", "Test Two"]])
    rows = read_rows(path, ["worker_id"], mapping={"Staff no.": "worker_id"})
    assert [row.text("worker_id") for row in rows] == ["W1", "W2"]
    with pytest.raises(ScreeningError, match="no column with the heading 'Stuff'"):
        read_rows(path, ["worker_id"], mapping={"Stuff": "worker_id"})


@pytest.mark.parametrize("option", ["Emp", "worker_id", "Emp=worker", "=name"])
def test_a_bad_mapping_lists_the_columns(option):
    with pytest.raises(ScreeningError, match="HEADING=COLUMN, with one of: worker_id"):
        parse_mapping([option], HEADER)


FAR_CELLS = {
    "empty": "".join(f'<row r="{n}"><c r="XFD{n}" s="0"/></row>' for n in range(3, 5000)),
    "spaces": "".join(
        f'<row r="{n}"><c r="XFD{n}" t="str"><v> </v></c></row>' for n in range(3, 5000)
    ),
    "a far row": '<row r="999999999999"><c/></row>',
}


@pytest.mark.parametrize("name", FAR_CELLS)
def test_far_cells_cost_no_memory(as_xlsx, name):
    path = as_xlsx(North=[HEADER, WORKER], extra_xml=FAR_CELLS[name])
    tracemalloc.start()
    try:
        [row] = read_rows(path, ["worker_id"])
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    finally:
        tracemalloc.stop()
    assert row.cells == dict(zip(HEADER, WORKER, strict=True))


def test_a_filled_far_cell_is_not_lost(as_xlsx):
    far = '<row r="9"><c r="XFD9"><v>1</v></c></row>'
    table = read_table(as_xlsx(North=[HEADER, WORKER], extra_xml=far), ["worker_id"])
    assert [column.number for column in table.unused_columns(HEADER)] == [16384]
    with pytest.raises(ScreeningError, match="row 9: more cells"):
        table.rows[1].text("worker_id")


def test_a_workbook_that_swells_is_refused(as_xlsx):
    path = as_xlsx(North=[HEADER], extra_xml="<row>" + "<c/>" * 2_000_000 + "</row>")
    with pytest.raises(ScreeningError, match="100 times its size"):
        read_rows(path, ["worker_id"])


def test_cells_are_read_as_they_were_shown(as_xlsx):
    unplaced = '<row><c><v>7</v></c><c/><c t="b"><v>1</v></c></row>'
    path = as_xlsx(North=[HEADER, [41.0, None, date(1970, 2, 14), 0.5]], extra_xml=unplaced)
    assert [list(row.cells.values()) for row in read_rows(path, ["worker_id"])] == [
        ["41", "", "1970-02-14", "0.5"],
        ["7", "", "True", ""],
    ]


def test_a_formula_gives_its_saved_value_and_one_with_none_is_an_error(as_xlsx):
    saved = (
        '<row><c t="str"><f>A2</f><v>W2</v></c><c t="str"><f>""</f><v></v></c>'
        '<c><f>1-1</f><v>0</v></c><c t="str"><f>A2</f></c></row>'
    )
    path = as_xlsx(North=[HEADER, ["W1", "=A2", "driller"], ["=A2"]], extra_xml=saved)
    partly, wholly, worked_out = read_rows(path, ["worker_id"])
    assert partly.text("job") == "driller"
    assert [worked_out.text(column) for column in HEADER[:3]] == ["W2", "", "0"]
    for row, column in [(partly, "name"), (wholly, "worker_id"), (worked_out, "note")]:
        with pytest.raises(ScreeningError, match=f"row .: {column} is a formula with no saved"):
            row.text(column)
