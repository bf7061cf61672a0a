"""The declared properties of one pipeline or dataset, retired or not."""

from dataclasses import dataclass

from sqlalchemy.engine import Connection

from pipeledger.reports.selection import Selection
from pipeledger.store import tables
from pipeledger.store.records import read_records, select_for
from pipeledger.store.views.parts import BUSINESS, with_context


@dataclass(frozen=True)
class Profile:
    key: str
    name: str
    #: A pipeline's project, or a dataset's namespace.
    home: str
    environment: str
    state: str
    owner: str | None
    layer: str | None
    description: str | None
    runbook: str | None
    business_criticality: str | None
    business_owner: str | None
    business_process: str | None
    sla_problem: str | None


def pipeline_profile(connection: Connection, within: Selection) -> Profile | None:
    """Return the profile of the one pipeline that `within` selects."""
    table = tables.pipelines
    business = {column.name: column.element for column in BUSINESS}
    query = select_for(
        Profile, table, key=table.c.pipeline_key, name=table.c.pipeline_name, home=table.c.project, **business
    )
    query = query.select_from(with_context(table)).where(*within.conditions(table))
    return next(iter(read_records(connection, Profile, query)), None)


def dataset_profile(connection: Connection, within: Selection, key: str) -> Profile | None:
    table = tables.datasets
    query = select_for(Profile, table, key=table.c.dataset_key, name=table.c.dataset_name, home=table.c.namespace)
    found = read_records(connection, Profile, query.where(table.c.dataset_key == key))
    return found[0] if found and within.has_dataset(key) else None
