"""Every figure against a plain model. REPORT_SEEDS=100 runs more histories."""

import json
import os
from collections import Counter
from contextlib import closing
from dataclasses import asdict, replace
from datetime import date
from random import Random

import pytest

from pipeledger.reports.compliance import reading
from pipeledger.reports.monthly import slas
from pipeledger.reports.monthly.reading import read_report
from pipeledger.reports.selection import Selection
from pipeledger.store.database import Store
from tests.support.cli import cli
from tests.support.month_model import DAY, DECEMBER, NOVEMBER, History, asset_costs, cost_figures, moment
from tests.support.past_runs import store
from tests.support.sql import query

MONTHS = {date(2026, 11, 1): NOVEMBER, date(2026, 12, 1): DECEMBER}
TEAMS = ("ana", "bo", "cy")
FIGURES = ("days", "days_met", "days_before_declared", "misses", "minutes_late", "excused_minutes")


def play(history, seed, clock, write_config):
    """Deliver the runs at a few visits, some of them late. The last come with no tick after them."""
    random, waiting = Random(seed), [run for one in history.pipelines for run in one.runs]
    for slot in (*history.visits, history.now):
        clock.now = moment(slot)
        write_config(json.dumps(history.config(slot)))
        due = [run for run in waiting if run.end <= slot and (slot == history.now or random.random() < 0.8)]
        for run in due:
            run.owners = history.owners(run.pipeline, slot)
        waiting = [run for run in waiting if not run.owners]
        store(*(list(run.events()) for run in random.sample(due, len(due))))
        if slot < history.now:
            clock.tick()
    for one in history.pipelines:
        for excuse in one.excuses:
            span = "--from", moment(excuse.start).isoformat(), "--for", f"{len(excuse) * 10}m"
            assert cli("mute", one.subject, *span, "--excuse").code == 0


def picked(row, names):
    return {name: getattr(row, name) for name in names}


def check_slas(report, history, month, team=None):
    def expected(pipelines, owner, names):
        counts = sum((history.sla_figures(one, month, owner) for one in pipelines), Counter())
        return {name: counts[name] for name in names}

    names = ("slas", "slas_missed", *FIGURES)
    assert picked(report.slas, names) == expected(history.pipelines, team, names)
    by_team = {owner: expected(history.pipelines, owner, names) for owner in ([team] if team else TEAMS)}
    assert {row.owner: picked(row, names) for row in report.slas_by_team} == {
        owner: figures for owner, figures in by_team.items() if figures["slas"]
    }
    for row in report.slas_by_team:
        missed = {one.subject for one in history.pipelines if history.sla_figures(one, month, row.owner)["slas_missed"]}
        assert {one.subject for one in row.missed} == missed
    by_subject = {one.subject: expected([one], team, FIGURES) for one in history.pipelines}
    assert {row.subject: picked(row, FIGURES) for row in report.slas_by_subject if not row.met} == {
        subject: figures for subject, figures in by_subject.items() if figures["misses"]
    }


def check_the_rest(report, history, month):
    def span(miss):
        return moment(miss[0]), moment(miss[-1] + 1) if miss[-1] + 1 < history.now else None, 10 * len(miss)

    misses = {
        (one.subject, *span(miss), 10 * sum(slot in month for slot in miss))
        for one in history.pipelines
        for miss in history.misses(one)
        if any(slot in month for slot in miss)
    }
    assert {(row.subject, row.began_at, row.ended_at, row.minutes, row.minutes_late) for row in report.misses} == misses
    assert {row.pattern: row.failures for row in report.errors} == history.errors(month)
    flaky = ("runs", "flaky_runs", "failed_tries", "lost_ms")
    assert {(row.subject, row.node_name): picked(row, flaky) for row in report.flaky_tasks} == history.flaky_tasks(
        month
    )
    total = cost_figures(history.runs(month))
    assert picked(report.cost, total) == pytest.approx(total)
    assert {row.owner: picked(row, total) for row in report.cost_by_team} == {
        team: pytest.approx(cost_figures(runs)) for team in TEAMS if (runs := history.runs(month, team))
    }
    by_pipeline = {one.name: [run for run in one.runs if run.end in month] for one in history.pipelines}
    assert {row.subject: picked(row, total) for row in report.cost_by_pipeline} == {
        name: pytest.approx(cost_figures(runs)) for name, runs in by_pipeline.items() if runs
    }
    assert {row.subject: row.cost_usd for row in report.cost_by_asset} == pytest.approx(
        asset_costs(history.runs(month))
    )
    assert report.slowing == []


@pytest.mark.parametrize("seed", range(int(os.environ.get("REPORT_SEEDS", "3"))))
def test_report_history_and_view_equal_the_model(store_url, clock, write_config, monkeypatch, seed):
    history = History(seed)
    play(history, seed, clock, write_config)

    def read(month, limit=None, owner=None):
        wanted = Selection(owner=owner), month, clock.now, limit
        return opened.read(lambda connection: read_report(connection, *wanted, is_quick=bool(limit)))

    with closing(Store(store_url)) as opened:
        from_facts = {day: read(day) for day in MONTHS}
        for day, month in MONTHS.items():
            check_slas(from_facts[day], history, month)
            check_the_rest(from_facts[day], history, month)
            of_team = read(day, owner="ana")
            check_slas(of_team, history, month, "ana")
            assert of_team.failures == history.errors(month, "ana").total()
            assert (of_team.cost.cost_usd or 0) == pytest.approx(cost_figures(history.runs(month, "ana"))["cost_usd"])

        clock.tick()
        # From here on the page has only what the tick stored, as it has in a large store.
        monkeypatch.setattr(slas, "_MOST_AFRESH", 0)
        for day, month in MONTHS.items():
            stored = read(day, limit=100)
            check_slas(stored, history, month)
            check_the_rest(stored, history, month)
            assert (stored.notes, asdict(stored.slas)) == ([], asdict(from_facts[day].slas))
        # SQL then counts all the plain SLAs.
        monkeypatch.setattr(reading, "longest_open", lambda *_: [])
        for day, whole in from_facts.items():
            counted = read(day, limit=100)
            assert [replace(one, missed=[]) for one in (counted.slas, *counted.slas_by_team)] == [
                replace(one, missed=[]) for one in (whole.slas, *whole.slas_by_team)
            ]

    names = ("days", "days_met", "days_before_declared", "minutes_late", "excused_minutes")
    rows = query(store_url, "SELECT * FROM vw_sla_compliance WHERE month = '2026-11-01'")
    assert {row["subject"]: [row[name] for name in names] for row in rows} == {
        one.subject: [history.sla_figures(one, NOVEMBER)[name] for name in names] for one in history.pipelines
    }
    begun = Counter(
        (one.subject, moment(miss[0] // DAY * DAY).date()) for one in history.pipelines for miss in history.misses(one)
    )
    rows = query(store_url, "SELECT subject, date, breaches FROM meta_sla_history WHERE breaches > 0")
    assert {(row["subject"], row["date"]): row["breaches"] for row in rows} == begun
