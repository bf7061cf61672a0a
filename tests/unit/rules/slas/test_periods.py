from datetime import timedelta

from hypothesis import given
from hypothesis import strategies as st

from pipeledger.rules.slas.periods import PeriodWrite, WrittenPeriods
from tests.unit.rules.times import monday

TIMES = st.integers(0, 4).map(lambda hours: monday("00:00") + timedelta(hours=hours))
WRITES = st.builds(PeriodWrite, TIMES, TIMES, st.sampled_from(["a", "b", "c", None]))


@given(st.lists(WRITES, max_size=8), WRITES)
def test_first_writes_give_the_same_answers_as_all_writes(writes, write):
    newest_first = sorted(writes, key=lambda one: one.at, reverse=True)
    periods = WrittenPeriods({(one.period_end, one.run_id): one for one in newest_first}.values())
    earlier = [one for one in writes if one.at < write.at]
    by_others = [one for one in earlier if None in (one.run_id, write.run_id) or one.run_id != write.run_id]
    assert periods.is_overtaken(write) == any(one.period_end > write.period_end for one in earlier)
    assert periods.is_repeat(write) == any(one.period_end == write.period_end for one in by_others)
