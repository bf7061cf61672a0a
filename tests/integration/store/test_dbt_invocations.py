"""An attempt's claims on dbt invocations."""

from contextlib import closing
from functools import partial

from pipeledger.model.events import Detail
from pipeledger.store.database import Store
from pipeledger.store.runs.dbt_invocations import load_claims
from tests.support.cli import cli
from tests.support.past_runs import ago, past_run, store
from tests.support.sql import column, query


def claims(url, environment, *invocations):
    with closing(Store(url)) as opened:
        return opened.read(partial(load_claims, environment=environment, invocation_ids=invocations))


def test_each_attempt_that_names_an_invocation_claims_it_once(store_url):
    both, one = Detail(dbt_invocations=("a", "b")), Detail(dbt_invocations=("a",))
    runs = [past_run(name, ago(hours=1), environment="dev", detail=held) for name, held in (("x", both), ("y", one))]
    store(*runs)
    store(*runs)
    found = claims(store_url, "dev", "a", "c")
    attempts = {tuple(row.values()) for row in query(store_url, "SELECT run_id, node_id FROM meta_node_runs")}
    assert sorted((claim.run_id, claim.node_id) for claim in found) == sorted(attempts)
    assert [(claim.invocation_id, claim.orchestrator) for claim in found] == 2 * [("a", "python")]
    assert not claims(store_url, "prod", "a")


def test_cleanup_deletes_a_claim_with_its_run(sqlite_url, write_config):
    write_config("system: {retention_days: {runs: 40}}")
    store(*(past_run("x", ago(days=days), detail=Detail(dbt_invocations=(f"day {days}",))) for days in (50, 30)))
    assert cli("cleanup").code == 0
    assert column(sqlite_url, "SELECT invocation_id FROM meta_dbt_invocations") == ["day 30"]
