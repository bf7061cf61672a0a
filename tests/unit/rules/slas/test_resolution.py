import pytest

from pipeledger.model import codec
from pipeledger.model.declarations import Calendar, Declaration, Probe, Sla, Watermark
from pipeledger.model.tags import declaration_from_tags
from pipeledger.rules.slas.resolution import sla_of

OFFICE, PARIS = Calendar("office"), Calendar("paris", "Europe/Paris")
PROBE, WATERMARK = Probe("warehouse", "orders", "updated_at"), Watermark(process="orders")


def resolve(**declared):
    return sla_of(Declaration(**declared), [OFFICE, PARIS])


@pytest.mark.parametrize("declared", [{}, {"calendar": "unknown"}, {"freshness_sla": "none", "due_by": "none"}])
def test_there_is_no_sla_without_an_age_or_a_deadline(declared):
    assert resolve(**declared) == (None, None)


def test_none_cancels_only_its_own_setting():
    assert resolve(freshness_sla="none", due_by="0 9 * * *", calendar="none") == (Sla(due_by="0 9 * * *"), None)


@pytest.mark.parametrize(
    ("calendar", "timezone", "expected"),
    [("paris", "Asia/Tokyo", "Europe/Paris"), ("office", "Asia/Tokyo", "Asia/Tokyo"), ("office", None, "UTC")],
)
def test_zone_is_the_calendars_else_the_declared_one_else_utc(calendar, timezone, expected):
    sla, problem = resolve(due_by="0 9 * * *", calendar=calendar, timezone=timezone)
    assert (sla.timezone, sla.calendar.name, problem) == (expected, calendar, None)


def test_unknown_calendar_is_reported_and_every_day_counts():
    sla, problem = resolve(freshness_sla="6h", calendar="tokyo")
    assert sla == Sla("6h")
    assert 'no calendar "tokyo"' in problem


def test_probe_or_watermark_implies_its_anchor():
    assert resolve(freshness_sla="6h", probe=PROBE)[0] == Sla("6h", anchor="table_max_timestamp", probe=PROBE)
    assert resolve(freshness_sla="6h", watermark=WATERMARK)[0].anchor == "watermark_state"


@pytest.mark.parametrize(
    ("anchor", "kept"),
    [
        ("run_completion", {"node": "publish"}),
        ("table_max_timestamp", {"probe": PROBE}),
        ("watermark_state", {"watermark": WATERMARK}),
    ],
)
def test_declared_anchor_keeps_only_its_own_setting(anchor, kept):
    sla, _ = resolve(freshness_sla="6h", freshness_anchor=anchor, sla_node="publish", probe=PROBE, watermark=WATERMARK)
    assert sla == Sla("6h", anchor=anchor, **kept)


def test_watermark_anchor_alone_uses_the_default_watermark():
    assert resolve(freshness_sla="6h", freshness_anchor="watermark_state")[0].watermark == Watermark()


def test_invalid_deadline_is_ignored_and_the_age_stays():
    sla, problem = resolve(freshness_sla="6h", due_by="0 25 * * *")
    assert sla == Sla("6h")
    assert problem == 'due_by "0 25 * * *" is not valid cron (bad hour). It is ignored.'


def test_deadline_only_on_days_off_leaves_no_sla():
    sla, problem = resolve(due_by="0 9 * * 6", calendar="office")
    assert sla is None
    assert "falls only on the days off" in problem


def test_tags_give_the_days_of_a_deadline_and_of_a_nodes():
    tags = [("due_by", "0 9 5 * *"), ("on_day_off", "Previous"), ("due_by", "load=04:00"), ("working_day", "load=-1")]
    declaration, problems = declaration_from_tags([*tags, ("timezone", "Europe/Paris")])
    label = "load last working day by 0 4 * * *, by 0 9 5 * * Europe/Paris or the previous working day"
    assert (sla_of(declaration, ())[0].label, problems) == (label, [])


def test_working_day_goes_with_the_deadline_that_is_replaced():
    monthly = Declaration(due_by="0 9 * * *", working_day="3")
    assert sla_of(Declaration(due_by="0 8 * * *").over(monthly), ())[0].working_day is None
    assert sla_of(Declaration(working_day="none").over(monthly), ())[0].working_day is None
    assert sla_of(Declaration(working_day="4").over(monthly), ())[0].working_day == 4


def test_skip_is_stored_as_a_deadline_always_was():
    sla, _ = sla_of(Declaration(due_by="0 9 5 * *", on_day_off="skip", node_due_by=(("load", "0 4 * * *"),)), ())
    assert codec.encode(sla) == '{"@":"Sla","due_by":"0 9 5 * *","node_deadlines":[["load","0 4 * * *"]]}'
