"""The pipelines and datasets that a page's search finds. The lists and the search page must agree."""

from dataclasses import replace
from functools import partial

from sqlalchemy.engine import Connection

from pipeledger.lineage.lookup import datasets_called
from pipeledger.model.ids import DEFAULT
from pipeledger.reports.datasets import DatasetStatus, dataset_statuses
from pipeledger.reports.owners import list_owners
from pipeledger.reports.pipelines import PipelineStatus, pipeline_statuses
from pipeledger.reports.search import DatasetSearch
from pipeledger.web.listing import Listing
from pipeledger.web.request_context import RequestContext


def find_pipelines(context: RequestContext, listing: Listing) -> tuple[list[PipelineStatus], list[PipelineStatus]]:
    """Return all that are selected, and those that match."""
    within = context.within
    rows = context.read(lambda connection: pipeline_statuses(connection, within, context.now, with_idle=True))

    def matches(row: PipelineStatus) -> bool:
        # Every name would match a word that is part of "default".
        scope = [f"{row.project}/{row.environment}/{row.pipeline_name}"] if "/" in listing.search else []
        scope += (part for part in (row.project, row.environment) if part != DEFAULT)
        return listing.matches(row.pipeline_name, *scope, row.owner, row.layer, row.orchestrator, row.error_summary)

    return rows, list(filter(matches, rows))


def find_datasets(context: RequestContext, listing: Listing) -> tuple[list[DatasetStatus], list[DatasetStatus]]:
    """Return all that are selected, and those that match. A dropped staging table is found only by its name."""
    within = context.within

    def read(connection: Connection) -> tuple[list[DatasetStatus], list[DatasetStatus], DatasetSearch]:
        statuses = dataset_statuses(connection, within, context.now)
        named = datasets_called(connection, listing.search, within.environment) if listing.search else ()
        unlisted = {match.key for _, match in named}.difference(row.dataset_key for row in statuses)
        gone = dataset_statuses(connection, within, context.now, unlisted, with_gone=True)
        return statuses, gone, DatasetSearch(connection, listing.query)

    rows, gone, search = context.read(read)
    found = [
        row for row in rows if search.matches(row.dataset_key, row.namespace, row.dataset_name, row.owner, row.kind)
    ]
    return rows + gone, found + gone


def owner_choices(context: RequestContext) -> list[str]:
    return context.read(partial(list_owners, within=replace(context.within, owner=None)))
