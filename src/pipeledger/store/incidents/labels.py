"""What routes match on, beyond an alert's own columns."""

from collections import defaultdict

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model.dbt import DBT
from pipeledger.store import tables
from pipeledger.store.datasets.code_declarations import decoded
from pipeledger.store.pipelines.declarations import tags_in
from pipeledger.store.slas.dataset_refreshes import last_write_column


def load_tags(connection: Connection) -> dict[str, set[str]]:
    """Return the tags that the orchestrators' code gives each pipeline and dataset, by key."""
    pipeline, declared, name = tables.pipelines.c, tables.dataset_declarations.c, tables.dataset_names.c
    tags: dict[str, set[str]] = defaultdict(set)
    for key, text in connection.execute(select(pipeline.pipeline_key, pipeline.code_json)):
        tags[key].update(tags_in(text))
    of_datasets = select(name.dataset_key, declared.code_json).where(name.name_key == declared.name_key)
    for key, text in connection.execute(of_datasets.where(declared.missing_since.is_(None))):
        tags[key].update(decoded(text).tags)
    return tags


def is_declared_by_dbt(connection: Connection, dataset_key: str) -> bool:
    declared, name = tables.dataset_declarations.c, tables.dataset_names.c
    query = select(declared.code_json).where(name.dataset_key == dataset_key, declared.name_key == name.name_key)
    return any(decoded(text).orchestrator == DBT for text in connection.execute(query).scalars())


def load_dagster_jobs(connection: Connection) -> set[str]:
    run, latest = tables.runs.c, select(tables.health.c.latest_run_id)
    query = select(run.pipeline_key).where(run.run_id.in_(latest), run.orchestrator == "dagster")
    return set(connection.execute(query).scalars())


def last_writer(connection: Connection, dataset_key: str) -> str | None:
    """Return the key of the pipeline that last wrote a dataset, or else of one that failed to make it."""
    dataset, failure = tables.datasets.c, tables.asset_failures.c
    wrote = (
        select(last_write_column("pipeline_key")).select_from(tables.datasets).where(dataset.dataset_key == dataset_key)
    )
    failed = select(tables.runs.c.pipeline_key).where(
        tables.runs.c.run_id == failure.run_id, failure.dataset_key == dataset_key
    )
    return connection.execute(wrote).scalar() or connection.execute(failed.limit(1)).scalar()
