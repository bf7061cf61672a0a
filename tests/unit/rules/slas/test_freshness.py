import pytest

from pipeledger.model.declarations import Calendar, Sla
from pipeledger.rules.slas.freshness import (
    Breach,
    LastProbe,
    Refresh,
    Verdict,
    backfill_lag,
    due_at,
    find_breaches,
    judge,
    judge_probed,
    needs_probing,
)
from tests.unit.rules.times import DAY, HOUR, MINUTE, SECOND, at, monday

SIX_HOURS, BY_NINE = Sla("6h"), Sla(due_by="0 9 * * *")
MIDNIGHT, NINE = monday(), monday("09:00")


def refreshes(*clock_times):
    return [Refresh(monday(clock_time)) for clock_time in clock_times]


@pytest.mark.parametrize(("now", "state"), [("08:00", "MET"), ("09:00:00.999", "MET"), ("09:00:01", "BREACHED")])
def test_sla_is_judged_to_the_second(now, state):
    assert judge(NINE, monday(now)) == Verdict(state, NINE)


def test_with_no_refresh_the_clock_starts_when_the_sla_was_first_seen():
    assert due_at(SIX_HOURS, [], monday("01:00:00.5")) == monday("07:00")
    assert due_at(BY_NINE, [], monday("10:00")) == NINE + DAY


def test_age_counts_from_the_last_refresh():
    assert due_at(SIX_HOURS, refreshes("01:00", "04:00:00.7"), MIDNIGHT) == monday("10:00")


def test_age_counts_from_a_watermarks_value_and_not_its_arrival():
    assert due_at(SIX_HOURS, [Refresh(monday("01:00"), arrived_at=monday("05:00"))], MIDNIGHT) == monday("07:00")


def test_age_skips_the_calendars_days_off():
    sla = Sla("24h", calendar=Calendar("office"))
    assert due_at(sla, [Refresh(at("2026-08-07 06:00"))], MIDNIGHT) == at("2026-08-10 06:00")


def test_with_an_age_and_a_deadline_the_earlier_is_due():
    both = Sla("12h", "0 9 * * *")
    assert due_at(both, [], MIDNIGHT) == NINE
    assert due_at(both, refreshes("08:00"), MIDNIGHT) == monday("20:00")


@pytest.mark.parametrize("times", [["08:00"], ["09:00:00.9"], ["06:00", "07:00", "08:00"], ["08:00", "09:00"]])
def test_refreshes_up_to_a_deadline_meet_only_that_one(times):
    assert due_at(BY_NINE, refreshes(*times), MIDNIGHT) == NINE + DAY


def test_refresh_just_after_a_met_deadline_meets_the_next():
    assert due_at(BY_NINE, refreshes("08:00", "09:01"), MIDNIGHT) == NINE + 2 * DAY


def test_refresh_from_before_the_sla_was_first_seen_counts():
    assert due_at(BY_NINE, refreshes("08:00"), MIDNIGHT + 5 * DAY) == NINE + DAY


def test_rerun_does_not_meet_a_deadline():
    assert due_at(BY_NINE, [Refresh(monday("08:00"), is_rerun=True)], MIDNIGHT) == NINE


def test_watermark_from_before_the_previous_deadline_does_not_meet_this_one():
    assert due_at(BY_NINE, [Refresh(NINE - DAY, arrived_at=monday("08:00"))], MIDNIGHT) == NINE


@pytest.mark.parametrize(("late_at", "days"), [("09:00:01", 1), ("21:00:00", 1), ("21:00:01", 2)])
def test_late_refresh_meets_the_next_deadline_only_in_the_second_half_of_the_interval(late_at, days):
    assert due_at(BY_NINE, refreshes(late_at), MIDNIGHT) == NINE + days * DAY


def test_refresh_on_the_due_second_is_no_breach():
    assert find_breaches(SIX_HOURS, refreshes("06:00:00.9"), MIDNIGHT, monday("12:00:00.9")) == []


def test_breach_lasts_from_the_due_time_to_the_next_refresh():
    found = find_breaches(SIX_HOURS, refreshes("07:00", "08:00"), MIDNIGHT, monday("15:00"))
    assert found == [Breach(monday("06:00"), monday("07:00")), Breach(monday("14:00"), None)]


def test_several_missed_deadlines_are_one_breach_that_even_a_rerun_closes():
    rerun = Refresh(NINE + 3 * DAY + HOUR, is_rerun=True)
    assert find_breaches(BY_NINE, [rerun], MIDNIGHT, rerun.at + HOUR) == [Breach(NINE, rerun.at)]


def test_watermark_that_arrives_already_stale_continues_the_breach():
    stale = Refresh(monday("01:00"), arrived_at=monday("08:00"))
    assert find_breaches(SIX_HOURS, [stale], MIDNIGHT, NINE) == [Breach(monday("06:00"), None)]


@pytest.mark.parametrize(("probed_at", "count"), [("07:00:00.5", 0), ("07:00:01", 1)])
def test_gap_between_probed_values_is_a_breach_only_if_a_probe_saw_it(probed_at, count):
    values = [Refresh(monday("01:00"), newest_until=monday(probed_at)), Refresh(NINE)]
    assert find_breaches(SIX_HOURS, values, MIDNIGHT, NINE) == [Breach(monday("07:00"), NINE)] * count


@pytest.mark.parametrize("probe", [None, LastProbe(MIDNIGHT), LastProbe(MIDNIGHT, MIDNIGHT, "timed out")])
def test_probe_that_failed_or_never_answered_gives_unknown(probe):
    assert judge_probed(NINE, probe, monday("01:00")) == Verdict("UNKNOWN", NINE)


@pytest.mark.parametrize(
    ("read_at", "now", "state"),
    [
        ("08:00", "08:30", "MET"),
        ("08:00", "09:30", "UNKNOWN"),
        ("09:10", "09:30", "BREACHED"),
        ("09:10", "08:30", "MET"),
    ],
)
def test_probed_breach_needs_a_reading_from_after_the_due_time(read_at, now, state):
    assert judge_probed(NINE, LastProbe(monday(read_at), monday(read_at)), monday(now)).state == state


def test_probe_runs_only_when_its_result_could_change_the_verdict():
    states = ["MET", "AT_RISK", "BREACHED", "UNKNOWN"]
    assert [state for state in states if needs_probing(state, None, HOUR, NINE)] == ["BREACHED", "UNKNOWN"]


@pytest.mark.parametrize(("since", "runs"), [(HOUR - SECOND, False), (HOUR, True), (-MINUTE, False), (-DAY, True)])
def test_probe_runs_once_an_interval_even_if_the_clock_was_set_back(since, runs):
    assert needs_probing("BREACHED", LastProbe(NINE), HOUR, NINE + since) is runs


@pytest.mark.parametrize(
    ("run_type", "period_end", "seconds"),
    [("backfill", MIDNIGHT, 32_400), ("scheduled", MIDNIGHT, 0), ("backfill", None, 0), ("backfill", NINE + DAY, 0)],
)
def test_only_a_backfill_lags_behind_its_period(run_type, period_end, seconds):
    assert backfill_lag(run_type, period_end, NINE) == seconds
