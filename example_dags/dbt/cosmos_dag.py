"""dbt through Cosmos, with an Airflow task for each model. Nothing here mentions pipeledger.

It needs a PostgreSQL connection named `shop`, and the manifest that `dbt parse --target-path parsed` writes.
"""

import os
from datetime import UTC, datetime
from pathlib import Path

from cosmos import DbtDag, ProfileConfig, ProjectConfig, RenderConfig, TestBehavior
from cosmos.profiles import PostgresUserPasswordProfileMapping

PROJECT = Path(os.environ["SHOP_PROJECT"])

shop_cosmos = DbtDag(
    dag_id="shop_cosmos",
    project_config=ProjectConfig(PROJECT, manifest_path=PROJECT / "parsed" / "manifest.json"),
    profile_config=ProfileConfig(
        "shop", "prod", profile_mapping=PostgresUserPasswordProfileMapping("shop", {"schema": "marts"})
    ),
    render_config=RenderConfig(test_behavior=TestBehavior.BUILD),
    schedule=None,
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    default_args={"owner": "platform@example.com"},
)
