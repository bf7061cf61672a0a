from collections import defaultdict
from datetime import timedelta
from random import Random

import pytest

from pipeledger.model.times import EARLIEST
from pipeledger.rules.anomalies.baseline import RECENT, Baseline, Page, Point
from pipeledger.rules.anomalies.loads import Write
from pipeledger.rules.anomalies.volume.series import SENSITIVITIES, Series
from tests.unit.rules.times import DAY, monday


def loads(minutes, count):
    """Return loads with jitter, gaps, changes of level, and repeats of earlier periods."""
    random, at, level, found = Random(minutes), monday(), 1_000, []
    for _ in range(count):
        at += timedelta(minutes=minutes * random.choices([random.uniform(0.8, 1.2), 15], [50, 1])[0])
        level = random.choices([level, 100, 1_000], [30, 1, 1])[0]
        period_end = random.choice(found[-200:]).place_in_time if found and random.random() < 0.05 else None
        found.append(Write(at, round(level * random.uniform(0.9, 1.1)), None, period_end=period_end))
    return found


@pytest.mark.parametrize(("minutes", "count"), [(5, 2_000), (60, 600), (24 * 60, 70)])
def test_pages_give_the_bands_of_the_whole_series(minutes, count):
    pages, history = defaultdict(Page), loads(minutes, count)
    for index in range(0, count, count // 20):
        baseline = Baseline(lambda numbers: {number: pages[number] for number in numbers})
        for position in range(index, min(count, index + count // 20)):
            load = history[position]
            if position - index < 2 or (load.period_end and position % 3 == 0):
                counts = {one.place_in_time: one.rows for one in history[:position]}
                times = sorted(place for place in counts if place < load.place_in_time)
                whole = Series([*times, load.place_in_time], [*map(counts.get, times), load.rows], SENSITIVITIES["low"])
                assert baseline.band(load, load.rows, "low") == whole.band(len(times))
                assert baseline.has_later_than(load) == any(place > load.place_in_time for place in counts)
            baseline.add(load)
        end = load.observed_at + DAY
        changed = {number: baseline.with_added(number, pages[number], end) for number in baseline.numbers_added(end)}
        pages.update(changed)
    assert pages[RECENT].complete_from > EARLIEST


def test_compaction_keeps_a_replaced_count_until_its_replacement_is_settled():
    old, first, second, third = (Point(monday(), monday() + n * DAY, monday() + n * DAY, n) for n in range(4))
    page = Page([old, first, second, third])
    assert page.compacted(first.observed_at, first.observed_at).points == [first, second, third]
    assert page.compacted(old.observed_at, third.observed_at).points == [second, third]
