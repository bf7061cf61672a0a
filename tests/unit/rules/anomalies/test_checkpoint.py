from datetime import timedelta

from pipeledger.rules.anomalies.checkpoint import OTHER_SERIES, open_at, with_last_loads, with_sums
from pipeledger.rules.anomalies.loads import Write, loads_of
from tests.unit.rules.times import monday


def instance(when, map_key, rows, **fields):
    fields = {"run_id": "r1", "node_id": when, "metric_id": when, "name_key": when} | fields
    return Write(monday(when), rows, None, node_name="load", map_key=map_key, **fields)


EARLIER = [instance("06:00", "0", 5), instance("06:01", "1", 7), instance("06:02", "2", 11)]


def test_retry_after_the_checkpoint_replaces_its_own_rows_in_the_sum():
    retry = instance("06:05", "1", 100)
    [(so_far, is_summed)] = open_at(retry.observed_at, [*EARLIER, retry])
    [load] = loads_of([*with_sums([EARLIER[1]], [so_far]), retry])
    assert (is_summed, so_far.rows, load.rows, load.first_at) == (True, 23, 116, monday("06:00"))
    assert load.load_id == loads_of(EARLIER)[0].load_id


def test_load_that_adds_up_two_executions_is_no_plain_sum():
    again = [instance(when, "1", 100, run_id="r2", native_key="n") for when in ("07:00", "07:01")]
    writes = [*(write._replace(native_key="n") for write in EARLIER), *again]
    assert [(load.rows, is_summed) for load, is_summed in open_at(monday("07:01"), writes)] == [(116, False)]


def test_series_beyond_the_latest_twenty_share_one_time():
    added = [Write(monday() + timedelta(minutes=n), 1, None, partition=f"store={n}") for n in range(25)]
    found = with_last_loads(with_last_loads({}, added[:22]), added[22:])
    assert found == {load.series_id: load.observed_at for load in added[5:]} | {OTHER_SERIES: added[4].observed_at}
