import json
import random

import pytest

from pipeledger.model.datasets import parse_dataset
from pipeledger.model.declarations import Declaration
from pipeledger.model.events import PipelineDeclared
from pipeledger.model.ids import PipelineId
from pipeledger.monitoring.causes.dependencies import load_graph, load_graph_above
from pipeledger.store.database import Store
from tests.support.cli import cli
from tests.support.past_runs import ago, flow, past_run, store


def assert_same_above_each(url, keys=None):
    def compare(connection):
        whole = load_graph(connection)
        assert whole.upstream
        for key in keys(whole) if keys else {*whole.upstream, *whole.downstream}:
            part = load_graph_above(connection, key)
            for one in {key, *whole.ancestors([key])}:
                assert part.upstream.get(one) == whole.upstream.get(one)

    opened = Store(url)
    opened.read(compare)
    opened.close()


@pytest.mark.parametrize("seed", range(2))
def test_part_above_a_subject_equals_the_whole_graph_there(store_url, write_config, seed):
    write_config("pipelines: [{pipeline: p1, upstream: [p2]}]")
    chance, names = random.Random(seed), [f"t{number}" for number in range(25)]
    details = [flow(chance.sample(names, chance.randint(0, 2)), chance.sample(names, 1)) for _ in range(18)]
    store(*(past_run(f"p{n % 9}", ago(hours=n + 1), node=f"n{n}", detail=one) for n, one in enumerate(details)))
    assert cli("retire", "p3", "--replaced-by", "p4").code == 0
    assert_same_above_each(store_url)


def test_very_long_chain_is_read_to_its_start(sqlite_url):
    store(*(past_run(f"p{n}", ago(hours=1), detail=flow([f"t{n}"], [f"t{n + 1}"])) for n in range(40)))
    assert_same_above_each(sqlite_url, lambda whole: whole.upstream.keys() - whole.downstream.keys())


def test_pipeline_waits_for_whatever_writes_a_dataset_in_its_schedule(store_url):
    assets = tuple(map(parse_dataset, ["s3://lake/orders", "s3://lake/never_seen"]))
    declaration = Declaration(freshness_sla="1h", triggered_by=assets)
    store(
        [PipelineDeclared(PipelineId("report"), "airflow", ago(hours=9), declaration)],
        past_run("export", ago(hours=8), detail=flow(outputs=["s3://lake/orders"])),
        past_run("report", ago(hours=7)),
        past_run("export", ago(hours=2), error="the source is empty"),
    )
    assert "the source is empty" in json.loads(cli("why", "report", "--json").out)["error"]
    assert_same_above_each(store_url)
