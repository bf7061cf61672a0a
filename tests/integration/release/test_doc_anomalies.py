"""The numbers of the worked example in docs/anomalies.md are the code's."""

from datetime import timedelta

import pytest

from pipeledger.delivery.gate import check_gate
from pipeledger.model.gates import GateRequest
from pipeledger.rules.anomalies.volume.forecast import forecasts
from pipeledger.rules.anomalies.volume.level import PADDING
from pipeledger.rules.anomalies.volume.series import SENSITIVITIES, Series
from pipeledger.rules.anomalies.volume.weekdays import weekday_factors, weekday_ratios
from tests.support.cli import cli
from tests.support.clock import at
from tests.support.manual import blocks, page, sections, tables
from tests.support.past_runs import flow, open_channel, past_run

SECTIONS = sections(page("anomalies"))
WEEKS, STEPS, RANGES = tables(SECTIONS["A worked example"])
CELLS = [cell for week in WEEKS for cell in list(week.values())[1:] if cell]
COUNTS = [int(cell.strip("*").replace(",", "")) for cell in CELLS]
TIMES = [at("2026-07-13 02:00") + timedelta(days=number) for number in range(len(COUNTS))]


def range_of(index, sensitivity="medium"):
    band = Series(TIMES, COUNTS, SENSITIVITIES[sensitivity]).band(index)
    return f"{band.low:,} to {band.high:,}"


def test_a_ledger_flags_the_bold_loads_in_the_words_shown(clock):
    loads = zip(TIMES, COUNTS, strict=True)
    clock.store(*(past_run("load", time, detail=flow(outputs=["silver.orders"], rows=rows)) for time, rows in loads))
    clock.tick()
    flagged = [one["observed"] for one in reversed(cli("anomalies", "--json").json)]
    assert flagged == [rows for rows, cell in zip(COUNTS, CELLS, strict=True) if cell.startswith("**")]
    [shown] = blocks(SECTIONS["A worked example"])
    assert shown.text.strip() in cli("anomalies").words
    with open_channel() as channel:
        result = check_gate(channel, GateRequest("silver.orders"), 30)
    assert (result.verdict, f"{result.message}\n") == ("block", blocks(SECTIONS["Gates"])[-1].text)


def test_each_step():
    samples = dict(enumerate(COUNTS[:-1], 1 - len(COUNTS)))
    factors = weekday_factors(weekday_ratios(list(samples), [rows + PADDING for rows in samples.values()]))
    saturday, sunday = factors.pop(3), factors.pop(4)  # counted from Wednesday
    [others] = set(factors.values())
    forecast = forecasts(samples, TIMES[-1].date())[0]
    deviations = 3.5 * (1 + (3.5**2 + 1) / (4 * (forecast.evidence + 10)))
    width = deviations * forecast.spread
    by_the_formula = [forecast.expected * (1 + sign * width / 2) ** 2 for sign in (-1, 1)]
    assert by_the_formula == pytest.approx([int(end.replace(",", "")) for end in range_of(23).split(" to ")], abs=2)
    assert [step["Here"] for step in STEPS] == [
        f"{len(samples)} samples",
        f"Saturday {saturday:.2f}, Sunday {sunday:.2f}, others {others:g}",
        f"{forecast.expected:,.0f} rows",
        f"{forecast.spread:.1%}, from {forecast.evidence} errors",
        f"{deviations:.2f} deviations, or {width:.1%}",
        range_of(23),
    ]


def test_ranges_of_earlier_loads():
    days = [f"{time:%-d %B}" for time in TIMES]
    assert [row["Range"] for row in RANGES] == [range_of(days.index(row["Load"])) for row in RANGES]


def test_sensitivities():
    [rows] = tables(SECTIONS["Sensitivity"])
    assert [list(row.values()) for row in rows] == [
        [f"`{name}`", f"{one.deviations:g}", f"{one.smallest_change:.0%}", range_of(23, name)]
        for name, one in SENSITIVITIES.items()
    ]
