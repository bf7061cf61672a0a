import pytest

from pipeledger.rules.slas.outage_grace import Outage, breaches_wait
from tests.unit.rules.times import monday

OUTAGE = Outage(monday("09:00"), monday("10:00"))


def test_nothing_waits_without_an_outage():
    assert not breaches_wait(None, True, [monday("09:00")], monday("10:01"))


def test_nothing_waits_without_a_backlog():
    assert not breaches_wait(OUTAGE, False, [], monday("10:01"))


def test_breaches_wait_for_the_spool_for_five_minutes_at_most():
    assert breaches_wait(OUTAGE, True, [], monday("10:04:59"))
    assert not breaches_wait(OUTAGE, True, [], monday("10:05:00"))


@pytest.mark.parametrize(
    ("seen_at", "waits"), [("08:57:59", False), ("08:58:00", True), ("09:59:59", True), ("10:00:00", False)]
)
def test_breaches_wait_for_a_source_that_the_outage_cut_off(seen_at, waits):
    assert breaches_wait(OUTAGE, False, [monday("10:00:30"), monday(seen_at)], monday("10:01")) is waits
