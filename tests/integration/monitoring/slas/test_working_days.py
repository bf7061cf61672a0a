"""`on_day_off` and `working_day`, from the config to verdicts, messages and history."""

import pytest

from pipeledger.config.reader import read_config
from tests.support.cli import cli
from tests.support.clock import at
from tests.support.past_runs import past_run
from tests.support.sql import query

OFFICE = "calendars: {office: {holidays: US}}\npipelines:\n"


def test_the_5th_that_is_a_saturday_is_due_on_the_next_working_day(sqlite_url, clock, configure, webhook):
    configure(OFFICE + "  - {pipeline: close, due_by: '0 9 5 * *', calendar: office, on_day_off: next}")
    clock.store(past_run("close", at("2026-08-05 08:00")))
    # The 7th is Labor Day.
    clock.tick("2026-09-08 08:59")
    assert [body for body in webhook.bodies if body["kind"] == "sla_breach"] == []
    clock.tick("2026-09-08 09:01")
    told = "its SLA (day 5 of each month by 09:00 UTC or the next working day (office)) at 2026-09-08 09:00:00 UTC"
    assert told in webhook.bodies[-1]["message"]
    clock.store(past_run("close", at("2026-09-08 09:30")))
    clock.tick("2026-09-09 01:00")
    late = query(sqlite_url, "SELECT date, minutes_late FROM meta_sla_history WHERE minutes_late > 0")
    assert [(str(day["date"]), day["minutes_late"]) for day in late] == [("2026-09-08", 30)]


def test_nodes_have_their_own_working_days(sqlite_url, clock, configure):
    nodes = "{load: {due_by: {at: '04:00', working_day: 2}}, publish: {due_by: '07:00'}}"
    configure(OFFICE + f"  - {{pipeline: close, calendar: office, working_day: 3, nodes: {nodes}}}")
    clock.tick("2026-08-03 12:00")
    (sla,) = cli("sla", "--json").json
    assert sla["sla"] == "load working day 2 by 0 4 * * *, publish working day 3 by 0 7 * * * (office)"
    assert at(sla["due_at"][:19]) == at("2026-08-04 04:00")


def test_days_inside_due_by_equal_those_beside_it(write_config):
    spellings = [
        "due_by: '09:00', working_day: -1, on_day_off: next",
        "due_by: {at: '09:00', working_day: -1, on_day_off: NEXT}",
        "due_by: {cron: '0 9 * * *', working_day: -1}, on_day_off: next",
    ]
    (declared,) = {read_config(write_config(f"datasets: [{{dataset: d, {one}}}]"), None).declared for one in spellings}
    declaration = declared.datasets[0].declaration
    assert (declaration.due_by, declaration.working_day, declaration.on_day_off) == ("0 9 * * *", "-1", "next")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("due_by: '09:00', working_day: 0", 'working_day "0" is not a working day. Write 1 to 31, or -1'),
        ("due_by: {at: '09:00', on_day_off: later}", 'on_day_off "later" is not a rule for days off'),
        ("due_by: {working_day: 3}", 'due_by needs either "at:"'),
        ("due_by: {at: '09:00', workday: 3}", 'Did you mean "working_day"?'),
        ("due_by: {at: '09:00', working_day: 3}, working_day: 4", "both inside"),
        ("due_by: ['09:00']", "due_by must be one deadline"),
    ],
)
def test_bad_days_are_refused_with_the_fix(write_config, keys, message):
    write_config(f"pipelines:\n  - {{pipeline: a, {keys}}}")
    result = cli("config", "check")
    assert (result.code, ":2: " in result.words, message in result.words) == (2, True, True)


@pytest.mark.parametrize(
    ("entries", "dropped"),
    [
        ("{pipeline: a, due_by: '0 9 5 * *', calendar: office}", "Saturday 2026-09-05"),
        ("{pipeline: a, due_by: '0 9,17 1 */3 *', calendar: office}", "Friday 2027-01-01"),
        ("{pipeline: a, nodes: {load: {due_by: '0 9 L * *'}}, calendar: office}", "Saturday 2026-10-31"),
        ("{pipeline: a, due_by: '0 9 5 * *'}, {match: {name: '*'}, calendar: office}", "Saturday 2026-09-05"),
        ("{pipeline: a, due_by: '0 9 5 * *', calendar: office}, {match: {name: 'a*'}, on_day_off: next}", None),
        ("{pipeline: a, due_by: '0 9 5 * *', calendar: office, on_day_off: previous}", None),
        ("{pipeline: a, due_by: '0 9 * * 1', calendar: office}", None),
        ("{pipeline: a, due_by: '0 9 5 * *'}", None),
    ],
)
def test_check_warns_of_a_rare_deadline_that_a_day_off_drops(write_config, clock, entries, dropped):
    write_config(f"{OFFICE}  [{entries}]")
    result = cli("config", "check")
    assert result.code == 0
    if dropped:
        assert f'has no deadline on {dropped}, a day off in the calendar office. Add "on_day_off: next"' in result.words
    else:
        assert result.err == ""
