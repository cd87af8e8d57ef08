"""Brings every stored study up to this release's rules, and tells who gains a referral by them."""

from collections.abc import Callable
from itertools import chain

from screening.programme import reading_rule
from screening.programme.followup import progress_of_others, progress_of_workers
from screening.settings import Settings
from screening.store import followups, outcomes, pending, readings, roster, studies
from screening.store.database import Database
from screening.text import person_name


def bring_up_to_date(settings: Settings, database: Database, tell: Callable[[str], None]) -> None:
    """Stores a changed reading rule, and derives the studies that wait for it or for an upgrade.

    With nothing to do it only reads. What it tells holds no patient data.
    """
    change = None if database.has_moved() else reading_rule.follow_setting(settings, database)
    if change:
        tell(change)
    with database.transaction() as connection:
        upgraded = pending.count_stale(connection, pending.Cause.UPGRADE)
    if upgraded:
        tell(f"Studies to derive again by this release's rules: {upgraded}.")
    pending.work_off(database)
    if upgraded and not reading_rule.is_set(settings):
        _tell_of_assumed_rule(database, tell)


def _tell_of_assumed_rule(database: Database, tell: Callable[[str], None]) -> None:
    """An older database does not know its reading rule, and its settings may have been lost."""
    with database.transaction() as connection:
        signed = studies.count_read_once(connection, signed=True)
        is_double = readings.rule_in_force(connection).double_reading
    if signed and not is_double:
        tell(
            f"Studies that are signed by one reading, since double_reading is not set: {signed}."
            " If this site reads each film twice, set it, and they return to the worklist."
        )


def gained_referrals(database: Database) -> list[str]:
    """A line for each person whose open referrals all came from an upgrade. It is patient data."""
    with database.transaction() as connection:
        gained = outcomes.referred_by_upgrade(connection)
        if not gained:
            return []
        visits = outcomes.visits(connection)
        study_ids = []
        workers = roster.everyone(connection)
        events = followups.of_everyone(connection)
        of_workers = progress_of_workers(connection, workers, visits.by_worker, events)
        of_others = progress_of_others(connection, visits.of_others, events)
        for own in chain(of_workers.values(), of_others):
            referred = [referral.visit.study_id for referral in own.referrals]
            if referred and gained.issuperset(referred):
                study_ids.append(referred[-1])
        found = studies.with_ids(connection, study_ids)
        listed = {worker.id: worker.identity for worker in workers}
    lines = []
    for study in found.values():
        who = listed[study.worker_id] if study.worker_id else study.identity
        film = f"film of {study.taken_on} {study.accession_number}".rstrip()
        lines.append(f"{who.patient_id}  {person_name(who.name)}  {film}  {study.conclusion}")
    return sorted(lines)
