"""The programme's lists as reports, for the commands and the reading station alike."""

from collections.abc import Sequence
from datetime import date

from screening.programme.followup import FollowUpRow
from screening.programme.quality import Quality
from screening.programme.recalls import Recall
from screening.reports.tables import Report

_NOT_FOR_EMPLOYERS = "This list holds medical findings, and is not for employers."


def recalls_report(rows: Sequence[Recall], day: date) -> Report:
    """The recalls as of a day."""
    notes = [f"{len(rows)} recalls on {day}. {_NOT_FOR_EMPLOYERS}"]
    return Report.of("Recalls", Recall, rows, notes)


def followup_report(rows: Sequence[FollowUpRow]) -> Report:
    """Follow-up events."""
    return Report.of("Follow-up", FollowUpRow, rows, [_NOT_FOR_EMPLOYERS])


def quality_report(rows: Sequence[Quality], day: date, recent_days: int) -> Report:
    """The models against the readers, and each device's drift."""
    notes = [
        f"'Lately' is films taken in the {recent_days} days to {day}."
        " Drift may be the device's, or the workers'.",
        "Readers who saw the models' findings agree with them more than blind ones would.",
    ]
    return Report.of("Quality", Quality, rows, notes)
