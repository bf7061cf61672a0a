"""The pipelines and datasets that a page's search finds. The lists and the search page must agree."""

from dataclasses import replace
from functools import partial

from sqlalchemy.engine import Connection

from pipeledger.lineage.lookup import datasets_called
from pipeledger.model.ids import DEFAULT
from pipeledger.reports.datasets import DatasetStatus, dataset_statuses, few_or_all
from pipeledger.reports.owners import list_owners
from pipeledger.reports.pipelines import PipelineStatus, pipeline_statuses
from pipeledger.reports.search import datasets_matching
from pipeledger.web.listing import Listing
from pipeledger.web.request_context import RequestContext


def find_pipelines(context: RequestContext, listing: Listing) -> tuple[list[PipelineStatus], list[PipelineStatus]]:
    """Return all that are selected, and those that match."""
    rows = context.read(
        partial(pipeline_statuses, within=context.within, now=context.now, faults=context.faults, with_idle=True)
    )

    def matches(row: PipelineStatus) -> bool:
        # Every name would match a word that is part of "default".
        scope = [f"{row.project}/{row.environment}/{row.pipeline_name}"] if "/" in listing.search else []
        scope += (part for part in (row.project, row.environment) if part != DEFAULT)
        return listing.matches(row.pipeline_name, *scope, row.owner, row.layer, row.orchestrator, row.error_summary)

    return rows, list(filter(matches, rows))


def find_datasets(context: RequestContext, listing: Listing, *, with_failed_loads: bool = True) -> list[DatasetStatus]:
    """Return those that match. A dropped staging table is found only by its name."""
    within, now, faults = context.within, context.now, context.faults

    def read(connection: Connection) -> list[DatasetStatus]:
        statuses = partial(
            dataset_statuses, connection, within, now, with_failed_loads=with_failed_loads, faults=faults
        )
        if not listing.search:
            return statuses()
        keys = datasets_matching(connection, within, listing.query)
        found = [row for row in statuses(few_or_all(keys)) if row.dataset_key in keys]
        named = {match.key for _, match in datasets_called(connection, listing.search, within.environment)}
        unlisted = named.difference(row.dataset_key for row in found)
        return found + statuses(unlisted, with_gone=True)

    return context.read(read)


def owner_choices(context: RequestContext) -> list[str]:
    return context.read(partial(list_owners, within=replace(context.within, owner=None)))
