"""Keeps the roster, and joins films to it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from sqlalchemy import Connection

from screening.programme.roster_file import BadRow, Listed, RosterFile, merged
from screening.rules.exposure import Period, has_asbestos, together
from screening.rules.identity import by_loose_id, difference, loose_id
from screening.store import audit, links, roster
from screening.store.database import Database
from screening.store.queries import chunks
from screening.store.roster import WorkerRecord
from screening.store.turns import in_turns


@dataclass
class RosterReport:
    """What an import did: workers `added`, `updated` and `unchanged`, and the rows left out.

    `changes` is what was stored of each added or updated worker. `referred` holds the studies that
    have become referrals, now that their exposure is known.
    """

    counts: Counter[str] = field(default_factory=Counter)
    changes: list[WorkerRecord] = field(default_factory=list)
    bad_rows: list[BadRow] = field(default_factory=list)
    referred: set[int] = field(default_factory=set)

    @property
    def problems(self) -> list[str]:
        """Each bad row's place and problem."""
        return [str(each) for each in self.bad_rows]


def import_roster(
    database: Database, file: RosterFile, *, replace: bool, dry_run: bool
) -> RosterReport:
    """Adds workers and periods, and takes nothing away. With `replace`, the file overrules."""
    report = RosterReport(bad_rows=list(file.bad_rows))

    def take_in(connection: Connection, listed: Sequence[Listed]) -> None:
        changes = list(_changes(connection, file, listed, report, replace=replace))
        report.changes += [record for record, _ in changes]
        if dry_run or not changes:
            return
        roster.save(connection, [record for record, _ in changes])
        exposure_changed = [
            record.worker_id
            for record, former in changes
            if record.worker_id and has_asbestos(record.periods) != has_asbestos(former)
        ]
        report.referred.update(links.refresh_exposure(connection, exposure_changed))
        detail = {"workers": len(changes), "replace": replace}
        audit.record(connection, audit.local_user(), "roster_imported", **detail)

    in_turns(database, chunks(list(file.workers.values())), take_in, read_only=dry_run)
    if not dry_run:
        report.referred.update(_join_films(database, file))
    return report


def _changes(
    connection: Connection,
    file: RosterFile,
    listed: Sequence[Listed],
    report: RosterReport,
    *,
    replace: bool,
) -> Iterator[tuple[WorkerRecord, Sequence[Period]]]:
    """What to store of each worker who is new or differs, with the periods that were stored."""
    near = roster.resembling(connection, [each.identity.patient_id for each in listed])
    stored = {worker.identity.person: worker for worker in near}
    stored_periods = roster.periods(connection, [worker.id for worker in near])
    stored_details = roster.details_of(connection, [worker.id for worker in near])
    ends_are_given = "exposure_end" not in file.missing_columns
    for each in listed:
        identity = each.identity
        periods = list(dict.fromkeys(each.periods))
        worker = stored.get(identity.person)
        if worker is None:
            report.counts["added"] += 1
            yield WorkerRecord(None, identity, periods, each.details), []
            continue
        former = stored_periods[worker.id]
        details = each.details
        if not replace:
            doubt = difference(worker.identity, identity)
            if doubt:
                advice = "give another person another ID, or correct this one with --replace"
                problem = f"the worker ID is on the roster, but {doubt}: {advice}"
                key = (identity.patient_id, identity.issuer)
                report.bad_rows.append(BadRow(key, each.row, problem))
                continue
            identity = merged(worker.identity, identity)
            periods = together(former, periods, ends_are_given=ends_are_given)
            details = stored_details[worker.id].updated_by(details)
        is_same_person = (identity, details) == (worker.identity, stored_details[worker.id])
        if is_same_person and set(periods) == set(former):
            report.counts["unchanged"] += 1
        else:
            report.counts["updated"] += 1
            yield WorkerRecord(worker.id, identity, periods, details), former


def _join_films(database: Database, file: RosterFile) -> list[int]:
    """Decides anew whose the studies with the file's IDs are. Returns those that become referrals.

    That covers unchanged workers too, so that an import that was cut short can be repeated.
    """
    loose_ids = {loose_id(patient_id) for patient_id, _ in file.workers}
    with database.transaction() as connection:
        workers = by_loose_id(roster.everyone(connection))
        filmed = [each for each in links.ids_in_headers(connection) if loose_id(each) in loose_ids]
        study_ids = links.unsettled_ids(connection, filmed)
    with database.writing() as connection:
        links.adopt_settled(connection)
    join = partial(links.decide_again, workers=workers)
    return list(chain.from_iterable(in_turns(database, chunks(study_ids), join)))
