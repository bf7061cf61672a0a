from datetime import date

from pipeledger.rules.slas.compliance import Lateness, Miss, join_misses, lateness_by_day, measured_from, misses_within
from pipeledger.rules.slas.freshness import Breach, Refresh
from tests.unit.rules.times import DAY, monday

MONDAY, TUESDAY = date(2026, 8, 3), date(2026, 8, 4)
TWO_DAYS = (monday(), monday("12:00") + DAY)
ON_TIME = Lateness(0, 0, 0)


def lateness(*breaches, within=TWO_DAYS, first_seen_at=None, excuses=()):
    return lateness_by_day(misses_within(breaches, (), first_seen_at or monday() - 9 * DAY, None), within, excuses)


def test_day_with_no_breach_still_has_an_entry():
    assert lateness() == {MONDAY: ON_TIME, TUESDAY: ON_TIME}
    assert lateness(within=(monday(), monday() + DAY)) == {MONDAY: ON_TIME, TUESDAY: ON_TIME}


def test_breaches_of_one_day_add_up():
    days = lateness(Breach(monday("09:00"), monday("09:30")), Breach(monday("15:00"), monday("15:00:30")))
    assert days == {MONDAY: Lateness(2, 30.5), TUESDAY: ON_TIME}


def test_breach_over_midnight_is_counted_once_and_its_minutes_are_split():
    days = lateness(Breach(monday("23:00"), monday("02:00") + DAY))
    assert days == {MONDAY: Lateness(1, 60), TUESDAY: Lateness(0, 120)}


def test_minutes_stop_at_the_end_of_the_span():
    due = monday("11:00") + DAY
    assert lateness(Breach(due, None))[TUESDAY] == Lateness(1, 60)
    assert lateness(Breach(due, due + DAY))[TUESDAY] == Lateness(1, 60)


def test_breach_from_before_the_span_adds_only_minutes():
    assert lateness(Breach(monday() - DAY, monday("01:00"))) == {MONDAY: Lateness(0, 60), TUESDAY: ON_TIME}


def test_lateness_begins_when_the_sla_was_first_seen():
    breaches = Breach(monday("01:00"), monday("08:00")), Breach(monday("07:00"), monday("10:00"))
    assert lateness(*breaches, first_seen_at=monday("08:00"))[MONDAY] == Lateness(1, 120)


def test_overlapping_excuses_count_each_late_minute_once():
    spans = [("09:30", "10:30"), ("08:00", "10:00"), ("09:10", "09:20"), ("11:45", "13:00"), ("20:00", "21:00")]
    excuses = [(monday(start), monday(end)) for start, end in spans]
    days = lateness(Breach(monday("09:00"), monday("12:00")), excuses=excuses)
    assert days[MONDAY] == Lateness(1, 180, 90 + 15)


def test_breach_that_is_open_as_the_sla_is_declared_counts_at_once():
    noon = monday("12:00")
    assert lateness(Breach(monday(), None), within=(noon, noon), first_seen_at=noon) == {MONDAY: Lateness(1, 0)}


def test_miss_is_cut_at_the_end_of_a_term_and_joined_to_its_rest():
    breaches, refreshes = [Breach(monday("09:00"), None)], [Refresh(monday("01:00")), Refresh(monday("03:00"))]
    first = misses_within(breaches, refreshes, monday(), monday("10:00"))
    assert first == [Miss(monday("09:00"), monday("10:00"), monday("03:00"))]
    rest = misses_within(breaches, refreshes, monday("10:00"), None)
    assert join_misses(first + rest) == [Miss(monday("09:00"), None, monday("03:00"))]


def test_history_begins_at_the_first_fact_but_not_before_retention_or_a_year():
    declared_at, long_ago = monday("12:00"), monday() - 999 * DAY
    assert measured_from(declared_at, None, long_ago) == declared_at
    assert measured_from(declared_at, declared_at + DAY, long_ago) == declared_at
    assert measured_from(declared_at, declared_at - 60 * DAY, long_ago) == declared_at - 60 * DAY
    assert measured_from(declared_at, long_ago, long_ago) == monday() - 366 * DAY
    assert measured_from(declared_at, long_ago, monday() - DAY) == monday() - DAY
