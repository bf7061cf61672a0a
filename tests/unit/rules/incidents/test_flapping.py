import pytest

from pipeledger.rules.incidents.flapping import settling_time
from tests.unit.rules.times import MINUTE, monday


def test_first_two_openings_are_not_flapping():
    assert settling_time([], monday("11:00")) is None
    assert settling_time([monday("10:00")], monday("11:00")) is None


@pytest.mark.parametrize(("last_opened", "minutes"), [("10:55", 30), ("10:00", 90), ("02:00", 360)])
def test_recovery_must_outlast_the_last_gap_by_half_within_30_minutes_to_6_hours(last_opened, minutes):
    assert settling_time([monday(last_opened), monday("01:00")], monday("11:00")) == minutes * MINUTE
