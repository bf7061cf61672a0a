"""Expected partitions, how pipelines and datasets are rerun, and the writes that are marked as bad."""

from alembic import op
from sqlalchemy import Boolean, Column, Text

from pipeledger.store.types import Id, Timestamp

revision = "0031"
down_revision = "0030"


def upgrade(schema: str | None) -> None:
    for table in ("meta_pipelines", "meta_datasets"):
        for name in ("partitions_json", "rerun_json"):
            op.add_column(table, Column(name, Text), schema=schema)
    op.add_column("meta_pipeline_runs", Column("logical_date", Timestamp), schema=schema)
    texts = ("project", "environment", "namespace", "dataset_name", "reason", "marked_by")
    op.create_table(
        "meta_bad_marks",
        Column("mark_id", Id, primary_key=True),
        Column("name_key", Id, nullable=False),
        *(Column(name, Text, nullable=False) for name in texts),
        *(Column(name, Timestamp, nullable=False) for name in ("since_at", "until_at", "marked_at")),
        Column("is_of_periods", Boolean, nullable=False),
        Column("partition", Text),
        schema=schema,
    )
    op.create_index("ix_meta_bad_marks_name", "meta_bad_marks", ["name_key"], schema=schema)
    op.create_index("ix_meta_checks_passed", "meta_checks", ["passed", "checked_at"], schema=schema)
    op.create_index("ix_meta_asset_failures_time", "meta_asset_failures", ["failed_at"], schema=schema)
