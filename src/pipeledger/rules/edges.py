"""Lineage edges from the reports of one attempt. More reports can only add to them."""

from collections.abc import Collection, Iterator

from pipeledger.model.events import ColumnEdge, Detail, Output
from pipeledger.model.ids import DatasetId


def table_links(details: Collection[Detail]) -> set[tuple[DatasetId, DatasetId]]:
    """Return (upstream, downstream) pairs."""
    every_input = {dataset for detail in details for dataset in detail.inputs}
    links: set[tuple[DatasetId, DatasetId]] = set()
    for output in _writes(details):
        inputs = every_input if output.inputs is None else output.inputs
        traced = [edge.upstream for edge in output.column_edges if edge.upstream and edge.upstream != output.dataset]
        links.update((upstream, output.dataset) for upstream in (*inputs, *traced))
    return links


def column_links(details: Collection[Detail]) -> set[tuple[ColumnEdge, DatasetId]]:
    return {(edge, output.dataset) for output in _writes(details) for edge in output.column_edges}


def pipeline_links(details: Collection[Detail], pipeline_name: str) -> set[tuple[str, str]]:
    """Return (upstream, downstream) pairs of names. Waiting for one's own earlier run is no dependency."""
    links = {(name, pipeline_name) for detail in details for name in detail.waits_for}
    links |= {(pipeline_name, name) for detail in details for name in detail.triggers}
    return links - {(pipeline_name, pipeline_name)}


def names_in(detail: Detail) -> Iterator[DatasetId]:
    yield from detail.inputs
    for output in detail.outputs:
        yield output.dataset
        yield from output.inputs or ()
        yield from (edge.upstream for edge in output.column_edges if edge.upstream)
    for alias in detail.aliases:
        yield from (alias.dataset, alias.other)


def _writes(details: Collection[Detail]) -> Iterator[Output]:
    return (output for detail in details for output in detail.outputs if output.kind == "write")
