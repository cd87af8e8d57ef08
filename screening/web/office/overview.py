"""The programme at a glance: the workload, agreement, and the service's health."""

from collections.abc import Mapping, Sequence
from typing import cast

from flask import Blueprint, current_app, render_template
from werkzeug import Response

from screening.archive.intake import Intake
from screening.dates import today
from screening.programme import concordance, workload
from screening.programme.concordance import ReaderPair, WithModels
from screening.programme.quality import RECENT_DAYS, quality
from screening.programme.workload import Workload
from screening.reports.health import Health, HealthCheck
from screening.reports.lists import quality_report
from screening.rules.priority import Priority
from screening.rules.verdict import Outcome
from screening.store import models, readings
from screening.store.tables import now
from screening.store.worklist import Clock, count_by_priority
from screening.web import context
from screening.web.access import MenuEntry, allow
from screening.web.office.common import OFFICE, OVERSEERS, workbook
from screening.web.office.plots import Plot, Series

blueprint = Blueprint("overview", __name__, url_prefix="/overview")
_MOST_PAIRS_PLOTTED = 12
_OUTCOME_STYLES = {Outcome.REFERRAL: "high", Outcome.CLEAR: "first", Outcome.RETAKE: "routine"}


@blueprint.get("")
@allow(*OFFICE, menu=MenuEntry(70, "overview.title"))
def show() -> str:
    """Plots the backlog, the turnaround and the referrals."""
    clock = Clock(now(), context.settings().overdue_days)
    with context.database().snapshot() as connection:
        waiting = count_by_priority(connection, clock)
        figures = workload.workload(connection, today())
    return render_template(
        "office/overview.html",
        backlog=_backlog(waiting),
        arrivals=_arrivals(figures),
        turnaround=_turnaround(figures),
        referrals=_referrals(figures),
        followed_up=_followed_up(figures),
    )


@blueprint.get("/agreement")
@allow(*OVERSEERS)
def agreement() -> str:
    """Plots how far the readers agree with each other, and with the models."""
    with context.database().snapshot() as connection:
        pairs = concordance.between_readers(connection)
        compared = concordance.with_models(connection, today())
    return render_template(
        "office/agreement.html",
        pairs=pairs,
        pairs_plot=_pairs(pairs[:_MOST_PAIRS_PLOTTED]),
        compared=compared,
        outcomes=_outcomes(compared),
    )


@blueprint.post("/quality")
@allow(*OVERSEERS)
def download_quality() -> Response:
    """Gives `report quality`, which covers every study, as a workbook."""
    with context.database().snapshot() as connection:
        rows = list(quality(connection, today(), RECENT_DAYS))
    return workbook(quality_report(rows, today(), RECENT_DAYS), "quality", "quality_exported")


@blueprint.get("/service")
@allow(*OFFICE)
def service() -> str:
    """Shows what `/health` and `screening status` do."""
    settings = context.settings()
    database = context.database()
    health = _health()
    with database.transaction() as connection:
        rule = readings.rule_in_force(connection)
    version = models.active(settings.home, database).version
    return render_template("office/service.html", health=health, rule=rule, models=version)


def _health() -> Health:
    kept = current_app.extensions
    if "health" not in kept:
        intake = Intake(context.settings(), context.database())
        kept["health"] = HealthCheck(intake, waits_for_workers=False)
    return cast(HealthCheck, kept["health"])()


def _backlog(waiting: Mapping[Priority, int]) -> Plot:
    say = context.words()
    return Plot(
        title=say("plot.backlog"),
        heading=say("plot.priority"),
        labels=[say(f"priority.{each}") for each in waiting],
        series=[Series(say("plot.studies"), "first", list(waiting.values()))],
        note=say("plot.backlog_note", count=f"{sum(waiting.values()):,}"),
        styles=list(waiting),
        shows_zeros=True,
    )


def _arrivals(figures: Workload) -> Plot:
    say = context.words()
    weeks = figures.arrivals.values()
    return Plot(
        title=say("plot.arrivals"),
        heading=say("plot.week"),
        labels=[f"{monday:%m-%d}" for monday in figures.arrivals],
        series=[
            Series(say("plot.signed"), "first", [week.signed for week in weeks]),
            Series(say("plot.waiting"), "high", [week.waiting for week in weeks]),
        ],
        note=say("plot.arrivals_note"),
    )


def _turnaround(figures: Workload) -> Plot:
    say = context.words()
    rows = figures.turnaround.values()
    return Plot(
        title=say("plot.turnaround"),
        heading=say("plot.priority"),
        labels=[say(f"priority.{each}") for each in figures.turnaround],
        series=[
            Series(say("plot.median"), "first", [round(row.median_days, 1) for row in rows]),
            Series(say("plot.nine_in_ten"), "routine", [round(row.most_days, 1) for row in rows]),
        ],
        note=say(
            "plot.turnaround_note",
            count=f"{sum(row.studies for row in rows):,}",
            weeks=workload.WEEKS,
        ),
        shows_zeros=True,
    )


def _referrals(figures: Workload) -> Plot:
    say = context.words()
    return Plot(
        title=say("plot.referrals"),
        heading=say("plot.month"),
        labels=[f"{month:%Y-%m}" for month in figures.referrals],
        series=[Series(say("plot.studies"), "high", list(figures.referrals.values()))],
        note=say("plot.referrals_note"),
    )


def _followed_up(figures: Workload) -> Plot:
    say = context.words()
    counts = [sum(figures.referrals.values()), *figures.followed_up.values()]
    return Plot(
        title=say("plot.followed_up"),
        heading=say("office.event"),
        labels=[say("plot.found"), *(say(f"event.{each}") for each in figures.followed_up)],
        series=[Series(say("plot.studies"), "first", counts)],
        note=say("plot.followed_up_note", months=workload.MONTHS),
        styles=["high", *("first" for _ in figures.followed_up)],
    )


def _pairs(pairs: Sequence[ReaderPair]) -> Plot:
    say = context.words()
    return Plot(
        title=say("plot.readers"),
        heading=say("plot.pair"),
        labels=[say.listed(pair.readers) for pair in pairs],
        series=[
            Series(say("plot.agreed"), "first", [pair.agreed for pair in pairs]),
            Series(say("plot.disagreed"), "high", [pair.studies - pair.agreed for pair in pairs]),
        ],
        note=say("plot.readers_note", most=concordance.MOST_READ_TWICE),
    )


def _outcomes(compared: WithModels) -> Plot:
    say = context.words()
    return Plot(
        title=say("plot.outcomes"),
        heading=say("plot.priority"),
        labels=[say(f"priority.{each}") for each in Priority],
        series=[
            Series(
                say(f"film_outcome.{outcome}"),
                style,
                [compared.outcomes[priority, outcome] for priority in Priority],
            )
            for outcome, style in _OUTCOME_STYLES.items()
        ],
        note=say("plot.outcomes_note", count=f"{compared.outcomes.total():,}"),
    )
