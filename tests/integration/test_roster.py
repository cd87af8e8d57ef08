from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook
from sqlalchemy import select

from screening.errors import ScreeningError
from screening.programme.conflicts import conflicts, settle
from screening.programme.roster import import_roster
from screening.programme.roster_file import read_roster
from screening.rules.exposure import Period, together
from screening.rules.identity import Details, Identity, difference
from screening.store import roster as stored_roster
from screening.store.tables import workers

HEADER = "worker_id,name,birth_date,employer,job,dust,exposure_start,exposure_end\n"
CLEAN = HEADER + (
    "007,张三,1980-04-25,Quarry,driller,silica,2005-03-01,2009-12-31\n"
    "007,张三,1980-04-25,Mine,,coal,2010-01-01,\n"
)


@pytest.fixture
def parse(tmp_path):
    def parse(text, encoding="utf-8", order=None):
        (tmp_path / "roster.csv").write_bytes(text.encode(encoding))
        return read_roster(tmp_path / "roster.csv", issuer="", order=order, encoding=encoding)

    return parse


@pytest.fixture
def load(database, parse):
    return lambda text, replace=False, dry_run=False: import_roster(
        database, parse(text), replace=replace, dry_run=dry_run
    )


def content(roster):
    return [
        (listed.identity, listed.periods) for listed in roster.workers.values()
    ], roster.problems


def stored(database):
    with database.transaction() as connection:
        periods = stored_roster.periods(connection)
        return {
            w.patient_id: (w.name, w.employer, len(periods[w.id]))
            for w in connection.execute(select(workers))
        }


def test_a_messy_file_and_a_workbook_give_the_clean_files_roster(parse, tmp_path):
    messy = (
        "\ufeffDust-exposed staff;;\r\n\r\n"
        "Employee No.;Full Name;DOB;Company;Job Title;Dust Type;From;To\r\n"
        " 007 ;张三;25/04/1980;Quarry;driller;silica;01/03/2005;2009\r\n"
        ";;;;\r\n007;;;Mine;;coal;Jan 2010;present\r\n"
    )
    book = Workbook()
    book.active.append(["工号", "姓名", "出生日期", "单位", "工种", "粉尘", "接尘开始", "接尘结束"])
    book.active.append(
        [7, "张三", datetime(1980, 4, 25), "Quarry", "driller", "silica", "2005年3月", 2009]  # noqa: DTZ001
    )
    book.active.append(["007", "张三", None, "Mine", None, "coal", date(2010, 1, 1), "至今"])
    book.active["A2"].number_format = "000"
    book.save(tmp_path / "roster.xlsx")
    clean = content(parse(CLEAN))
    assert clean[0][0][0].patient_id == "007"
    assert content(parse(messy)) == content(parse(CLEAN, "gb18030")) == clean
    assert (
        content(read_roster(tmp_path / "roster.xlsx", issuer="", order=None, encoding="utf-8"))
        == clean
    )


def test_each_bad_row_is_named_and_its_worker_left_out(parse):
    rows = [
        "1,A,03/04/1980,,,,,",
        ",B,,,,,,",
        "1.1E+17,C,,,,,,",
        "4,D,,,,,2010,2005",
        "5,Eve,,,,,,",
        "5,Max,,,,,,",
    ]
    roster = parse(HEADER + "\n".join([*rows, "6,F,,Stone, Ltd,,,2010,2011", "7,G,,,,,,"]))
    causes = ["--dates", "is empty", "rounded", "ends before", "names differ", "more cells"]
    assert [key for key, _ in roster.workers] == ["7"]
    for line, cause, problem in zip((2, 3, 4, 5, 7, 8), causes, roster.problems, strict=True):
        assert f"line {line}: " in problem
        assert cause in problem
    with pytest.raises(ScreeningError, match="both mean worker_id"):
        parse("ID,Worker ID\n1,2")


def test_an_import_that_was_cut_short_joins_the_films_when_it_is_repeated(
    database, load, add, monkeypatch
):
    add(None, PatientID="7")
    with monkeypatch.context() as patch:
        patch.setattr("screening.programme.roster._join_films", lambda *_: [])
        load(CLEAN)
    assert load(CLEAN).counts == {"unchanged": 1}
    with database.transaction() as connection:
        assert [each.patient_id for each in conflicts(connection, unlisted=False)] == ["7"]


def test_importing_can_be_tried_and_repeated_and_takes_nothing_away(database, load):
    assert (load(CLEAN, dry_run=True).counts, stored(database)) == ({"added": 1}, {})
    assert [load(CLEAN).counts for _ in range(2)] == [{"added": 1}, {"unchanged": 1}]
    assert load(HEADER + "007,,,Mine,,coal,2010-01-01,2020\n007,,,Kiln,,silica,2021,").counts == {
        "updated": 1
    }
    assert stored(database) == {"007": ("张三", "Kiln", 3)}
    other = HEADER + "007,李四,1990-01-01,Mill,,,,"
    assert "--replace" in load(other).problems[0]
    assert stored(database) == {"007": ("张三", "Kiln", 3)}
    load(other, replace=True)
    assert stored(database) == {"007": ("李四", "Mill", 1)}


@pytest.mark.parametrize("roster_first", [True, False])
def test_films_join_by_id_and_issuer_and_doubt_is_left_to_a_person(
    database, load, add, listed, roster_first
):
    films = {
        "joins": {"PatientID": "007"},
        "issuer and birth": {
            "PatientID": "007",
            "IssuerOfPatientID": "A",
            "PatientBirthDate": "19800425",
        },
        "issuer alone": {"PatientID": "007", "IssuerOfPatientID": "A"},
        "other birth": {"PatientID": "007", "PatientBirthDate": "19810425"},
        "lost zeros": {"PatientID": "7"},
        "name alone": {"PatientID": "8", "PatientBirthDate": "19800425"},
    }
    load(CLEAN, dry_run=not roster_first)
    for name, elements in films.items():
        add(None, AccessionNumber=name, PatientName="张^三", **elements)
    load(CLEAN)

    def joined():
        return [row.accession_number for row in listed() if row.employer == "Mine"]

    assert (joined(), len(listed())) == (["joins", "issuer and birth"], 6)
    with database.writing() as connection:
        assert [c.accession_number for c in conflicts(connection, unlisted=False)] == list(films)[
            2:5
        ]
        settle(connection, "lost zeros", "007", None)
        settle(connection, "joins", None, None)
    load(CLEAN)
    assert joined() == ["issuer and birth", "lost zeros"]


def test_the_headings_of_a_personnel_department_are_read(parse):
    roster = parse(
        "Emp #,Surname,First Name,DOB,Company Name,Hazard,Date Hired,Leaving Date,Mobile,Tel,"
        "Gender,Home Address,NI Number,Smoker\n"
        "0042,Reed,Ben,23/03/1975,Quarry,Chrysotile,17/06/1998,30/09/2020,0102,0103,"
        "male,1 Pit Lane,AB12,former\n"
    )
    [listed] = roster.workers.values()
    assert listed.identity == Identity("0042", "", "Ben Reed", date(1975, 3, 23))
    assert listed.periods == [
        Period("Quarry", "", "Chrysotile", date(1998, 6, 17), date(2020, 9, 30))
    ]
    assert listed.details == Details("M", "0102, 0103", "1 Pit Lane", "AB12", "former")
    assert (roster.unread, roster.missing_columns) == ([], ["job"])


@pytest.mark.parametrize("born", ["1972年5月", "1972-05-01"])
def test_a_month_of_birth_is_kept_and_checks_the_films(parse, born):
    roster = parse(f"工号,姓,名,性别,出生年月,危害因素,入职时间\n51,王,明,男,{born},煤尘,1995年3月")
    [listed] = roster.workers.values()
    assert listed.identity == Identity("51", "", "王明", None, "1972-05")
    assert listed.periods == [Period("", "", "煤尘", date(1995, 3, 1), None)]
    filmed = [Identity("51", "", "王^明", date(1972, month, 20)) for month in (5, 6)]
    assert [difference(each, listed.identity) for each in filmed] == [
        None,
        "the birth dates differ",
    ]


def test_what_is_not_read_is_named_and_better_headings_leave_one_period(
    database, screening, tmp_path
):
    book = Workbook()
    book.active.append(["Pay Ref", "Company", "Agent", "Since", "Phone", "Empty"])
    book.active.append(["7", "Mill", "asbestos", "1990", "0101"])
    book.create_sheet("Remarks").append(["Checked in May"])
    book.save(tmp_path / "hr.xlsx")
    command = f"roster import {tmp_path / 'hr.xlsx'} --column 'Pay Ref=worker_id'"
    said = screening(command)
    named = [word for word in ("Agent", "Since", "Remarks", "Phone", "Empty") if word in said]
    assert named == ["Agent", "Since", "Remarks"]
    assert "1 updated" in screening(f"{command} --column Agent=dust --column Since=exposure_start")
    assert "1 unchanged" in screening(f"{command} --column Phone=ignore")
    with database.transaction() as connection:
        [[worker_id, periods]] = stored_roster.periods(connection).items()
        assert stored_roster.details(connection, worker_id).phone == "0101"
    assert periods == [Period("Mill", "", "asbestos", date(1990, 1, 1), None)]


@given(st.sets(st.sampled_from(["job", "dust", "started_on", "ended_on"])))
def test_a_file_that_lacks_columns_adds_no_period_before_or_after_the_whole_one(lacking):
    whole = [
        Period("Quarry", "driller", "silica", date(2000, 1, 1), date(2009, 1, 1)),
        Period("Mill", "fitter", "asbestos", date(2010, 1, 1), date(2012, 1, 1)),
    ]
    gaps = {name: None if name.endswith("_on") else "" for name in lacking}
    poor = [Period(**vars(period) | gaps) for period in whole]
    assert together(poor, whole, ends_are_given=True) == whole
    assert together(whole, poor, ends_are_given="ended_on" not in lacking) == whole
