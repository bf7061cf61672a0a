from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Annotated, Any

import typer
from sqlalchemy.engine import Connection

from pipeledger.cli import commands, drawing, output, troubles
from pipeledger.cli.drawing import Arrow, Vertex
from pipeledger.cli.options import AsJson
from pipeledger.cli.stores import reading, selection
from pipeledger.config.settings import Options
from pipeledger.lineage.column_gaps import ColumnGap, column_gaps, tables_of
from pipeledger.lineage.columns import ColumnWalk, Place, walk_columns
from pipeledger.lineage.graph import Direction, walk
from pipeledger.lineage.lookup import DatasetMatch, find_dataset
from pipeledger.lineage.queries import find_column
from pipeledger.model.times import utc_now
from pipeledger.monitoring.troubles import Troubles, current_troubles
from pipeledger.store.slas.subjects import load_subjects

PANEL = commands.REPORTS
_DEEPER = "There is more {}. To see it, leave out --depth."


class Format(StrEnum):
    tree = "tree"
    mermaid = "mermaid"
    dot = "dot"


@dataclass
class _Lineage:
    start: str
    vertices: dict[str, Vertex]
    document: dict[str, Any]
    arrows: list[Arrow] = field(default_factory=list)
    #: What is left out, in sentences.
    notes: list[str] = field(default_factory=list)


def command(
    options: Options,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A dataset: its URI, its name or a dotted suffix.")],
    upstream: Annotated[bool, typer.Option("--upstream", help="Only what it is made from.")] = False,
    downstream: Annotated[bool, typer.Option("--downstream", help="Only what is made from it.")] = False,
    column: Annotated[str | None, typer.Option(metavar="NAME", help="Follow one column.")] = None,
    indirect: Annotated[
        bool, typer.Option("--indirect", help="With --column, follow join keys and filters too.")
    ] = False,
    depth: Annotated[int | None, typer.Option(min=1, metavar="N", help="Stop after this many levels.")] = None,
    form: Annotated[Format, typer.Option("--format", case_sensitive=False, help="How to draw it.")] = Format.tree,
    as_json: AsJson = False,
) -> None:
    """Show where a dataset or a column comes from and what depends on it, with owners and the job on each edge."""
    asked: dict[Direction, bool] = {"upstream": upstream, "downstream": downstream}
    directions = [direction for direction in asked if asked[direction]] or list(asked)
    environment = selection(options).environment

    def read(connection: Connection) -> tuple[_Lineage, Troubles]:
        dataset = find_dataset(connection, name, environment)
        if column:
            found = _of_column(
                connection, dataset, find_column(connection, dataset, column), directions, depth, indirect
            )
        else:
            found = _of_dataset(connection, dataset, directions, depth)
        return found, _add_troubles(connection, found)

    with reading(options) as store:
        lineage, surveyed = store.read(read)
    if as_json:
        output.print_json(lineage.document)
    elif form is Format.tree:
        _show_trees(lineage, directions)
        for note in lineage.notes:
            output.say(output.text(f"\n{note}"))
        if surveyed.found:
            troubles.headline(surveyed.found)
            troubles.show_troubles(surveyed.found, "--json")
        troubles.mention_unsurveyed(surveyed.unsurveyed)
    else:
        draw = drawing.mermaid if form is Format.mermaid else drawing.dot
        output.say("\n".join(draw(lineage.vertices, lineage.arrows)))


def _start(connection: Connection, dataset: DatasetMatch, column: str | None) -> _Lineage:
    owner = load_subjects(connection, [dataset.key])[dataset.key].owner
    start = f"{dataset.key} {column.lower()}" if column else dataset.key
    label = f"{dataset.name}.{column}" if column else dataset.name
    document: dict[str, Any] = vars(dataset) | {"column": column, "owner": owner, "edges": []}
    return _Lineage(start, {start: Vertex(label, owner)}, document)


def _of_dataset(
    connection: Connection, dataset: DatasetMatch, directions: list[Direction], depth: int | None
) -> _Lineage:
    lineage = _start(connection, dataset, None)
    for direction in directions:
        found = walk(connection, [dataset.key], direction, depth)
        ends_of_walk = [one.key for one in found.datasets if one.depth == depth]
        beyond = {one.key for one in walk(connection, ends_of_walk, direction, 1).datasets}
        if beyond.difference([dataset.key], (one.key for one in found.datasets)):
            lineage.notes.append(_DEEPER.format(direction))
        lineage.document[direction] = found.datasets
        lineage.vertices |= {other.key: Vertex(other.name, other.owner) for other in found.datasets}
        for edge in found.edges:
            ends = (edge.downstream_key, edge.upstream_key)[:: 1 if direction == "upstream" else -1]
            lineage.arrows.append(Arrow(ends[0], ends[1], edge.job, direction == "upstream"))
            lineage.document["edges"].append(vars(edge))
    return lineage


def _of_column(
    connection: Connection,
    dataset: DatasetMatch,
    column: str,
    directions: list[Direction],
    depth: int | None,
    indirect: bool,
) -> _Lineage:
    lineage = _start(connection, dataset, column)
    start = dataset.key, column.lower()
    untraced: set[str] = set()
    gaps: list[ColumnGap] = []
    for direction in directions:
        found = walk_columns(connection, start, direction, depth, indirect=indirect or None)
        gaps += column_gaps(connection, start, found, direction, depth)
        lineage.notes += _left_out(connection, start, found, direction, depth, indirect)
        lineage.document[direction] = found.columns
        for other in found.columns:
            vertex = Vertex(f"{other.name}.{other.column}", other.owner)
            lineage.vertices[f"{other.key} {other.column.lower()}"] = vertex
        untraced |= set(map(" ".join, found.untraced))
        for step in found.steps:
            job = " ".join(filter(None, (step.edge.job, "(join or filter)" * (step.kind == "indirect"))))
            columns = (step.far[1], step.near[1])[:: 1 if direction == "upstream" else -1]
            extra = {"upstream_column": columns[0], "downstream_column": columns[1], "kind": step.kind}
            lineage.arrows.append(Arrow(" ".join(step.near), " ".join(step.far), job, direction == "upstream"))
            lineage.document["edges"].append(vars(step.edge) | extra)
    lineage.document["untraced"] = sorted(lineage.vertices[key].label for key in untraced)
    lineage.document["without_column_lineage"] = tables_of(gaps)
    for key in untraced:
        _note(lineage, key, "has a source that cannot be traced")
    for gap in gaps:
        near, table = " ".join(gap.place), gap.dataset
        if gap.edges:
            lineage.vertices[table.key] = Vertex(table.name, table.owner)
            lineage.arrows += [Arrow(near, table.key, edge.job, False, is_possible=True) for edge in gap.edges]
        _note(lineage, table.key if gap.edges else near, "no column lineage")
    return lineage


def _left_out(
    connection: Connection, start: Place, found: ColumnWalk, direction: Direction, depth: int | None, indirect: bool
) -> Iterator[str]:
    def finds_more(depth: int | None, indirect: bool | None) -> bool:
        wider = walk_columns(connection, start, direction, depth, indirect=indirect, enough=len(found.columns))
        return len(wider.columns) > len(found.columns)

    if depth and finds_more(depth + 1, indirect or None):
        yield _DEEPER.format(direction)
    if not indirect and finds_more(depth, True):
        yield f"There is more {direction} through joins and filters. To see it, add --indirect."


def _note(lineage: _Lineage, key: str, text: str) -> None:
    vertex = lineage.vertices[key]
    lineage.vertices[key] = replace(vertex, note="; ".join(filter(None, (vertex.note, text))))


def _add_troubles(connection: Connection, lineage: _Lineage) -> Troubles:
    datasets = {vertex: vertex.partition(" ")[0] for vertex in lineage.vertices}
    surveyed = current_troubles(connection, utc_now(), set(datasets.values()))
    states = {one.key: one.state.upper() for one in surveyed.found}
    for key, vertex in lineage.vertices.items():
        if state := states.get(datasets[key]):
            lineage.vertices[key] = replace(vertex, note="; ".join(filter(None, (state, vertex.note))))
    lineage.document |= {"troubles": surveyed.found, "unsurveyed": surveyed.unsurveyed}
    return surveyed


def _show_trees(lineage: _Lineage, directions: list[Direction]) -> None:
    start = lineage.vertices[lineage.start]
    output.say(output.text(start.label, "bold") + output.text(f"  {start.note}" if start.note else "", "dim"))
    for direction in directions:
        arrows = [arrow for arrow in lineage.arrows if arrow.is_upstream == (direction == "upstream")]
        lines = output.text(f"\n{direction.capitalize()}" + ("" if arrows else ": nothing is recorded."))
        for line, notes in drawing.tree(lineage.start, lineage.vertices, arrows):
            lines.append_text(output.text("\n" + line.replace("\n", " ")))
            lines.append_text(output.text("  " + notes.replace("\n", " "), "dim"))
        output.say(lines)
