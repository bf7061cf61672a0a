"""The grid of partitions on a dataset's page, and on a pipeline's."""

import html
import re
from dataclasses import replace
from datetime import timedelta

import pytest

from pipeledger.model.datasets import parse_dataset
from pipeledger.model.ids import PipelineId
from pipeledger.web.access import User
from tests.support.cli import cli
from tests.support.clock import at
from tests.support.loads import end_of, load
from tests.support.page_reader import reading
from tests.support.past_runs import flow, past_run
from tests.support.work import sqlite_steps

DAILY = "partitions: {every: 1d, within: 6h}"


def dataset(name):
    return f"/datasets/{parse_dataset(name).key('default')}"


def grid_of(path, *user):
    with reading(*user) as get:
        return get(path).part("partitions")


def cells(grid):
    """Return each cell's state, as a screen reader says it."""
    said = re.findall(r'aria-label="(.*?): ([a-z ]+)\. ', html.unescape(grid.markup))
    return {key: state.replace(" ", "_") for key, state in said}


def by_command(name):
    return {one["partition"]: one["state"] for one in cli("partitions", name, "--json").json}


def test_each_day_says_its_state_and_reason(clock, write_config, store_url):
    write_config(f"datasets: [{{dataset: orders, {DAILY}}}]")
    clock.store(load("orders", 2), load("orders", 4, error="boom"), load("orders", 5, check=False), load("orders", 6))
    clock.now = end_of(7) + timedelta(hours=5)
    with reading() as get:
        page = get(dataset("orders"))
        grid = page.part("partitions")
        assert "boom" in grid.all("table")[0].follow("✕").part("failures")
    states = ["present", "missing", "failed", "suspect", "present", "not_due"]
    assert cells(grid) == {f"2026-12-0{day}": state for day, state in enumerate(states, 2)}
    assert grid.texts("tr") == ["Dec 2 3 4 5 6 7", "✓ ? ✕ ! ✓ ·"]
    assert grid.texts("li") == [
        "Failed 2026-12-04 It failed at 2026-12-05 01:00:00 UTC.",
        'Suspect 2026-12-05 It failed the check "not_null".',
        "Missing 2026-12-03 It was due at 2026-12-04 06:00:00 UTC.",
    ]
    assert page.texts("pre").count("pipeledger repair orders") == 1


def test_regions_have_a_row_each_and_those_in_trouble_are_not_cut(clock, write_config):
    regions = [f"r{number:02}" for number in range(20)]
    write_config(f"datasets: [{{dataset: orders, partitions: {{every: 1d, within: 6h, by: {{region: {regions}}}}}}}]")
    loads = [(day, region) for day in (1, 2) for region in regions if (day, region) != (2, "r19")]
    clock.store(*(load("orders", day, partition=f"region={region}") for day, region in loads))
    clock.now = end_of(2) + timedelta(hours=7)
    with reading() as get:
        grid = get(dataset("orders")).part("partitions")
        assert grid.texts("tr")[-2:] == ["region=r12 ✓ ✓", "region=r19 ✓ ?"]
        assert cells(grid.follow("6 more rows").part("partitions")) == by_command("orders")


def test_hours_have_a_row_for_each_local_day_and_a_repeated_hour_has_two_cells(clock, write_config):
    write_config("datasets: [{dataset: clicks, timezone: Europe/Berlin, partitions: {every: 1h, within: 5m}}]")
    ends = [at("2026-10-24 21:00") + timedelta(hours=number) for number in range(7) if number != 5]
    clock.now = ends[-1]
    clock.store(*(past_run("clicks", end, detail=flow([], ["clicks"]), period_end=end) for end in ends))
    grid = grid_of(dataset("clicks"))
    assert grid.texts("tr") == ["00 01 02 02 03 22 23", "Oct 25 ✓ ✓ ✓ ? ✓", "Oct 24 ✓ ✓"]
    assert "Europe/Berlin" in grid
    assert cells(grid) == by_command("clicks")


def test_what_is_outside_the_window_is_said_and_can_be_reached(clock, write_config):
    write_config("datasets: [{dataset: orders, partitions: {every: 1d, within: 6h, look_back: 3d}}]")
    clock.store(load("orders", 1), load("orders", 9))
    with reading() as get:
        grid = get(dataset("orders")).part("partitions")
        assert "periods that ended after 2026-12-07 01:00 UTC" in grid
        assert list(cells(grid)) == ["2026-12-07", "2026-12-08", "2026-12-09"]
        earlier = grid.follow("Show earlier").part("partitions")
        assert len(cells(earlier)) == 9
        assert "--since 2026-11-02 orders" in earlier
        assert "last ten years" in get(f"{dataset('orders')}?since=0001-01-01", 422)


def test_pipeline_has_a_grid_and_a_whole_table_has_none(clock, write_config, store_url):
    write_config(f"pipelines: [{{pipeline: load_orders, {DAILY}}}]")
    clock.store(load("orders", 1), load("orders", 2, error="boom"), load("orders", 4), load("whole", 4, is_whole=True))
    grid = grid_of(f"/pipelines/{PipelineId('load_orders', 'default', 'default').key}")
    assert list(cells(grid).values()) == ["present", "failed", "missing", "present"]
    assert cells(grid_of(dataset("orders"))) == by_command("orders")
    assert grid.texts("pre") == ["pipeledger repair pipeline:load_orders"]
    with reading() as get:
        page = get(f"/pipelines/{PipelineId('load_whole', 'default', 'default').key}")
        assert page.address("Lineage").startswith("/lineage")
        assert f"/lineage?pipeline={PipelineId('load_whole', 'default', 'default').key}" in page.markup
        assert 'id="partitions"' not in page.markup + get(dataset("whole")).markup


def chain(clock, length, *, bad=None, first=0):
    """t0 → t1 → …, for three days. The second day of `bad` fails its check."""
    clock.store(
        *(
            load(
                f"t{n}", day, [f"t{n - 1}"] if n else [], hour=10 + n / 5, check=False if (n, day) == (bad, 2) else None
            )
            for day in (1, 2, 3)
            for n in range(first, length)
        )
    )
    clock.tick()


@pytest.mark.parametrize(("length", "bad"), [(3, 0), (45, 42)], ids=["short", "origin near in a long lineage"])
def test_what_a_partition_inherits_is_shown_with_its_origin(clock, configure, length, bad):
    configure()
    chain(clock, length, bad=bad)
    grid = grid_of(dataset(f"t{length - 1}"))
    assert cells(grid) == {"2026-12-01": "present", "2026-12-02": "suspect", "2026-12-03": "present"}
    assert f'It was built from t{bad} (2026-12-02), which failed the check "not_null".' in grid


def test_nothing_is_called_present_whose_far_origin_was_not_followed(clock, configure):
    configure()
    chain(clock, 45, bad=0)
    with reading() as get:
        grid = get(dataset("t44")).part("partitions")
        assert set(cells(grid).values()) == {"written"}
        assert cells(grid.follow("Work it out").part("partitions")) == by_command("t44")


def test_grid_of_a_sound_dataset_does_not_read_what_lies_upstream(clock, configure, monkeypatch):
    configure()

    def work():
        with reading() as get, monkeypatch.context() as patch:
            with_grid = sqlite_steps(lambda: get(dataset("t44")).part("partitions"))
            patch.setattr("pipeledger.web.pages.dataset.dataset_grid", lambda *_: None)
            return with_grid - sqlite_steps(lambda: get(dataset("t44")))

    chain(clock, 45, first=43)
    short = work()
    chain(clock, 43)
    assert work() < 1.5 * short


def test_limited_user_is_not_told_the_origin(clock, configure):
    configure()
    names = ["secret", "staged", "report"]
    runs = [
        load(name, 1, names[:n][-1:], hour=n + 1, check=False if n == 0 else None, partition="2026-12-01")
        for n, name in enumerate(names)
    ]
    clock.store(*([replace(one, run=replace(one.run, orchestrator="airflow")) for one in run] for run in runs))
    grid = grid_of(dataset("report"), User(frozenset(["read"]), frozenset(["load_report"])))
    assert list(cells(grid).values()) == ["suspect"]
    assert "secret" not in grid.markup
