"""The plan for runs that `pipeledger ingest` stored, carried out with dbt itself."""

import json
import os

import pytest
import yaml

from tests.support.cli import cli
from tests.support.plans import run_in_shell, steps_of
from tests.support.shop import Shop

# The sqlglot of this environment warns when it is imported.
pytestmark = [pytest.mark.xdist_group("dbt in airflow"), pytest.mark.filterwarnings("ignore:sqlglotrs")]
_PRICED = "select 100 / (select count(*) from billing.rates) as price from {{ ref('stg_payments') }}"
#: Their bare names would select a folder, a snapshot's file and both versions too.
MODELS = {
    "models/prices.sql": _PRICED,
    "models/prices/unrelated.sql": "select 1 as id",
    "models/offers_v1.sql": "select 1 as id",
    "models/offers_v2.sql": "select * from {{ ref('prices') }}",
    "models/renamed.sql": "{{ config(alias='price_list') }} select * from {{ ref('prices') }}",
    "models/plain.sql": "select * from {{ ref('renamed') }}",
    "models/offers.yml": "models: [{name: offers, versions: [{v: 1}, {v: 2}]}]",
    "snapshots/prices.sql": """
        {% snapshot country_history %}
        {{ config(unique_key='id', strategy='check', check_cols='all') }} select * from {{ ref('unrelated') }}
        {% endsnapshot %}
    """,
}


def test_command_builds_the_failed_model_and_those_below_it_in_the_same_target(
    tmp_path, postgres, monkeypatch, sqlite_url
):
    shop = Shop(tmp_path, postgres)
    for name, value in shop.env.items():
        monkeypatch.setenv(name, value)
    for name, text in MODELS.items():
        (shop.project / name).parent.mkdir(exist_ok=True)
        (shop.project / name).write_text(text)
    profiles = yaml.safe_load((shop.project / "profiles.yml").read_text())
    profiles["shop"]["outputs"]["live"] = profiles["shop"]["outputs"]["prod"] | {"schema": "live"}
    (shop.project / "profiles.yml").write_text(yaml.safe_dump(profiles))
    (shop.project / "dbt_project.yml").write_text(
        json.dumps(
            yaml.safe_load((shop.project / "dbt_project.yml").read_text()) | {"models": {"+materialized": "table"}}
        )
    )

    def ingest():
        assert cli("ingest", shop.project / "target", "--db", sqlite_url).code == 0

    shop.execute("CREATE TABLE billing.rates AS SELECT 1 AS rate")
    assert shop.dbt("build", "--target", "live") == 0
    ingest()
    assert steps_of(sqlite_url, "shop") == []
    shop.execute("DELETE FROM billing.rates")
    assert shop.dbt("build", "--target", "live") == 1
    ingest()

    shop.execute("INSERT INTO billing.rates VALUES (1), (2)")
    [step] = steps_of(sqlite_url, "shop")
    run_in_shell(step["command"], dict(os.environ), shop.project)
    results = json.loads((shop.project / "target" / "run_results.json").read_text())["results"]
    built = {result["unique_id"].removeprefix("model.shop.") for result in results}
    assert built == {"prices", "offers.v2", "renamed", "plain"}
    assert shop.execute("SELECT DISTINCT price FROM live.plain") == [{"price": 50}]
    ingest()
    assert steps_of(sqlite_url, "shop") == []
