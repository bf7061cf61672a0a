"""An index of the large families of OpenLineage runs."""

from alembic import op
from sqlalchemy import Boolean, Column, Index, String, Text, column, table, true

from pipeledger.store.types import Id

revision = "0020"
down_revision = "0019"


def upgrade(schema: str | None) -> None:
    op.add_column("meta_openlineage_runs", Column("is_tracked", Boolean), schema=schema)
    op.execute(table("meta_openlineage_runs", column("is_tracked"), schema=schema).update().values(is_tracked=true()))
    op.create_index("ix_meta_openlineage_tracked", "meta_openlineage_runs", ["is_tracked"], schema=schema)
    op.create_table(
        "meta_openlineage_members",
        Column("member_key", Id, primary_key=True),
        Column("family_key", Id, nullable=False),
        Index("ix_meta_openlineage_members_family", "family_key"),
        schema=schema,
    )
    op.create_table(
        "meta_openlineage_index",
        Column("item_id", Id, primary_key=True),
        Column("family_key", Id, nullable=False),
        Column("group_key", Id),
        Column("sort_key", String(50)),
        Column("item_json", Text, nullable=False),
        Index("ix_meta_openlineage_index_family", "family_key"),
        Index("ix_meta_openlineage_index_group", "group_key", "sort_key"),
        schema=schema,
    )
