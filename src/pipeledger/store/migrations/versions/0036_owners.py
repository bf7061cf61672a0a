"""Owners as a relation, filled from the `owner` columns."""

from alembic import op
from sqlalchemy import Column, Text, column, func, select, table

from pipeledger.model.owners import owner_key, split_owners
from pipeledger.store.types import Id, Word

revision = "0036"
down_revision = "0035"


def upgrade(schema: str | None) -> None:
    owners = op.create_table(
        "meta_owners",
        *(Column(name, Id, primary_key=True) for name in ("subject_key", "owner_key")),
        *(Column(name, Text, nullable=False) for name in ("owner", "subject", "environment")),
        Column("subject_type", Word, nullable=False),
        Column("project", Text),
        schema=schema,
    )
    op.create_index("ix_meta_owners_owner", "meta_owners", ["owner_key", "subject_key"], schema=schema)
    if op.get_context().as_sql:
        return

    names = ("owner", "project", "environment")
    pipelines = table("meta_pipelines", *map(column, ("pipeline_key", "pipeline_name", *names)), schema=schema)
    datasets = table("meta_datasets", *map(column, ("dataset_key", "dataset_name", *names)), schema=schema)
    health = table("meta_pipeline_health", column("pipeline_key"), column("latest_run_id"), schema=schema)
    runs = table("meta_pipeline_runs", column("run_id"), column("owner"), schema=schema)
    pipeline = pipelines.c
    of_pipelines = select(
        pipeline.pipeline_key,
        pipeline.pipeline_name,
        func.coalesce(pipeline.owner, runs.c.owner),
        pipeline.project,
        pipeline.environment,
    ).select_from(
        pipelines.outerjoin(health, health.c.pipeline_key == pipeline.pipeline_key).outerjoin(
            runs, runs.c.run_id == health.c.latest_run_id
        )
    )
    rows = {
        (key, owner_key(owner)): (owner, name, environment, kind, project)
        for kind, query in (("pipeline", of_pipelines), ("dataset", select(datasets)))
        for key, name, text, project, environment in op.get_bind().execute(query).all()
        for owner in split_owners(text)
    }
    op.execute(owners.delete())
    if rows:
        op.bulk_insert(owners, [dict(zip(owners.c.keys(), (*key, *rest), strict=True)) for key, rest in rows.items()])
