"""An index of the drops, which few datasets have."""

from alembic import op
from sqlalchemy import text

revision = "0039"
down_revision = "0038"


def upgrade(schema: str | None) -> None:
    is_drop = text("kind = 'drop'")
    op.create_index(
        "ix_meta_metrics_drops",
        "meta_dataset_metrics",
        ["dataset_key", "kind", "observed_at"],
        schema=schema,
        sqlite_where=is_drop,
        postgresql_where=is_drop,
    )
