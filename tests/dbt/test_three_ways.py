"""The example project on PostgreSQL, by Bash and by Cosmos under a real Airflow, and under dagster-dbt."""

import json

import pytest

from demo import dbt_story
from pipeledger import Ledger
from tests.support.postgres import find_programs
from tests.support.programs import require
from tests.support.sql import column, query

pytestmark = [pytest.mark.xdist_group("three ways"), pytest.mark.parametrize("way", dbt_story.WAYS)]


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    require(find_programs(), "PostgreSQL's server is missing. Install it: apt-get install postgresql")
    return dbt_story.tell(tmp_path_factory.mktemp("dbt"))


@pytest.fixture
def outcome(story, way):
    return story[1][way]


def rows(outcome, statement):
    return sorted(tuple(row.values()) for row in query(outcome.url, statement))


def test_datasets_and_edges_equal_the_manifests(story, outcome):
    shop = story[0]
    manifest = json.loads((shop.project / "parsed" / "manifest.json").read_text())
    nodes = manifest["nodes"] | manifest["sources"]
    names = {key: node["relation_name"].replace('"', "") for key, node in nodes.items() if node["relation_name"]}
    datasets = [(shop.namespace, name) for name in names.values()] + [("dbt://shop", "sales_overview")]
    assert rows(outcome, "SELECT namespace, dataset_name FROM meta_datasets") == sorted(datasets)

    def above(key):
        return {name for one in manifest["parent_map"][key] for name in ([names[one]] if one in names else above(one))}

    names["exposure.shop.sales_overview"] = "sales_overview"
    edges = sorted((parent, name) for key, name in names.items() for parent in above(key))
    assert len(edges) == 6
    assert rows(outcome, "SELECT DISTINCT upstream_name, downstream_name FROM meta_lineage_edges") == edges


def test_failing_test_is_one_message_to_the_models_owner(outcome):
    [(owner, body)] = outcome.messages
    assert (owner, body["kind"], body["subject"]) == ("finance@example.com", "check_failed", "shop.marts.sales")
    for part in ("not_null_sales_customer_id", "shop.marts.sales", "3 rows", "sales_overview"):
        assert part in body["message"]
    assert column(outcome.url, "SELECT error_type FROM meta_failures") == ["DbtTestFailed"]
    assert column(outcome.url, "SELECT DISTINCT owner FROM meta_alerts") == ["finance@example.com"]


def test_each_build_is_written_once_with_its_rows_and_time(outcome):
    writes = query(outcome.url, "SELECT * FROM meta_dataset_metrics WHERE kind = 'write' ORDER BY observed_at")
    counts = {}
    for write in writes:
        counts.setdefault(write["dataset_name"].rpartition(".")[2], []).append(write["row_count"])
    assert len(counts.pop("payment_history")) == 2
    assert counts == {"countries": [2, 2], "stg_payments": [None, None], "sales": [50, 50], "daily_sales": [1]}
    assert all(write["duration_ms"] > 0 and write["schema_id"] is None for write in writes)
    assert rows(outcome, "SELECT dataset_name, passed FROM meta_checks WHERE check_name NOT LIKE 'source%'") == [
        ("shop.marts.daily_sales", 1),
        ("shop.marts.sales", 0),
        ("shop.marts.sales", 1),
    ]


def test_columns_are_traced_to_the_source(outcome):
    with Ledger(outcome.url) as ledger:
        found = [f"{one.name}.{one.column}" for one in ledger.column_lineage("shop.marts.daily_sales", "revenue")]
    assert found == ["shop.marts.sales.amount", "shop.marts.stg_payments.amount", "shop.billing.payments.cents"]


def test_nothing_went_wrong_and_no_password_is_stored(story, outcome):
    assert query(outcome.url, "SELECT error_message FROM meta_observability_errors") == []
    stored = b"".join(path.read_bytes() for path in outcome.home.rglob("*") if path.is_file())
    assert story[0].env["PGPASSWORD"].encode() not in stored
