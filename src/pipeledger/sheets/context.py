"""Imports each pipeline's business context: criticality, owner, process and notes."""

from collections.abc import Callable

from sqlalchemy.engine import Connection

from pipeledger.model.ids import PipelineId
from pipeledger.model.tags import parse_criticality
from pipeledger.reports.selection import Selection
from pipeledger.sheets.matching import PIPELINE_HEADINGS, Imported, Pipelines, Skipped
from pipeledger.sheets.reading import Layout, Table
from pipeledger.store.pipelines.business_context import FIELDS, write_context

LAYOUT = Layout(
    {
        **PIPELINE_HEADINGS,
        "business_criticality": ("businesscriticality", "criticality", "priority"),
        "business_owner": ("businessowner", "owner"),
        "business_process": ("businessprocess", "process"),
        "notes": ("notes", "note", "comments", "comment"),
    },
    lambda fields: "pipeline" in fields and not fields.isdisjoint(FIELDS),
    f"pipeline_name, and any of {', '.join(FIELDS)}",
)


def import_context(connection: Connection, table: Table, within: Selection, redact: Callable[[str], str]) -> Imported:
    """Store the table's context. An empty cell clears its field, and a missing column leaves it unchanged."""
    result, pipelines = Imported(), Pipelines(connection, within)
    entries: dict[PipelineId, dict[str, str | None]] = {}
    places: dict[PipelineId, str] = {}
    for line in table.lines:
        try:
            pipeline = pipelines.of(line)
            values = {name: (text := line.text(name)) and redact(text) for name in table.fields.intersection(FIELDS)}
            if criticality := values.get("business_criticality"):
                values["business_criticality"] = parse_criticality(criticality)
            if entries.setdefault(pipeline, values) != values:
                raise ValueError(f'"{pipeline.name}" is also at {places[pipeline]}, with other values. Keep one.')
        except ValueError as error:
            result.skipped.append(Skipped(line.place, str(error)))
        else:
            places.setdefault(pipeline, line.place)
    written = write_context(connection, entries, "imported")
    typed_by_hand = "its row in dim_pipeline_context was typed by hand, and is kept. Delete that to import."
    too_long = "its name is longer than dim_pipeline_context allows."
    result.skipped += [Skipped(places[pipeline], typed_by_hand) for pipeline in written.typed_by_hand]
    result.skipped += [Skipped(places[pipeline], too_long) for pipeline in written.too_long]
    result.matched = len(table.lines) - len(result.skipped)
    result.changed = len(written.changed)
    return result
