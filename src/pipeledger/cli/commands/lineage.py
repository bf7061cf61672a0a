from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Any

import typer
from sqlalchemy.engine import Connection

from pipeledger.cli import commands, drawing, output
from pipeledger.cli.drawing import Arrow, Vertex
from pipeledger.cli.options import AsJson
from pipeledger.cli.stores import reading, selection
from pipeledger.config.settings import Options
from pipeledger.lineage.columns import walk_columns
from pipeledger.lineage.graph import Direction, Edge, walk
from pipeledger.lineage.lookup import DatasetMatch, find_dataset
from pipeledger.lineage.queries import find_column
from pipeledger.store.slas.subjects import load_subjects

PANEL = commands.REPORTS


class Format(StrEnum):
    tree = "tree"
    mermaid = "mermaid"
    dot = "dot"


@dataclass
class _Picture:
    start: str
    vertices: dict[str, Vertex]
    answer: dict[str, Any]
    arrows: list[Arrow] = field(default_factory=list)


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
    directions = [one for one in asked if asked[one]] or list(asked)
    environment = selection(options).environment

    def read(connection: Connection) -> _Picture:
        dataset = find_dataset(connection, name, environment)
        if column:
            return _of_column(
                connection, dataset, find_column(connection, dataset, column), directions, depth, indirect
            )
        return _of_dataset(connection, dataset, directions, depth)

    with reading(options) as store:
        picture = store.read(read)
    if as_json:
        output.print_json(picture.answer)
    elif form is Format.tree:
        _show_trees(picture, directions)
    else:
        output.say(
            "\n".join((drawing.mermaid if form is Format.mermaid else drawing.dot)(picture.vertices, picture.arrows))
        )


def _start(connection: Connection, dataset: DatasetMatch, column: str | None) -> _Picture:
    owner = load_subjects(connection, [dataset.key])[dataset.key].owner
    start, label = (
        (f"{dataset.key} {column.lower()}", f"{dataset.name}.{column}") if column else (dataset.key, dataset.name)
    )
    return _Picture(
        start, {start: Vertex(label, owner)}, vars(dataset) | {"column": column, "owner": owner, "edges": []}
    )


def _of_dataset(
    connection: Connection, dataset: DatasetMatch, directions: list[Direction], depth: int | None
) -> _Picture:
    picture = _start(connection, dataset, None)
    for direction in directions:
        found = walk(connection, [dataset.key], direction, depth)
        picture.answer[direction] = found.datasets
        picture.vertices |= {one.key: Vertex(one.name, one.owner) for one in found.datasets}
        for edge in found.edges:
            ends = (edge.downstream_key, edge.upstream_key)[:: 1 if direction == "upstream" else -1]
            _add(picture, Arrow(ends[0], ends[1], edge.job, direction == "upstream"), edge, {})
    return picture


def _of_column(
    connection: Connection,
    dataset: DatasetMatch,
    column: str,
    directions: list[Direction],
    depth: int | None,
    indirect: bool,
) -> _Picture:
    picture = _start(connection, dataset, column)
    untraced: set[str] = set()
    for direction in directions:
        found = walk_columns(connection, (dataset.key, column.lower()), direction, depth, indirect=indirect)
        picture.answer[direction] = found.columns
        picture.vertices |= {
            f"{one.key} {one.column.lower()}": Vertex(f"{one.name}.{one.column}", one.owner) for one in found.columns
        }
        untraced |= set(map(" ".join, found.untraced))
        for step in found.steps:
            job = " ".join(filter(None, (step.edge.job, "(join or filter)" * (step.kind == "indirect"))))
            columns = (step.far[1], step.near[1])[:: 1 if direction == "upstream" else -1]
            extra = {"upstream_column": columns[0], "downstream_column": columns[1], "kind": step.kind}
            _add(
                picture, Arrow(" ".join(step.near), " ".join(step.far), job, direction == "upstream"), step.edge, extra
            )
    picture.answer["untraced"] = sorted(picture.vertices[key].label for key in untraced)
    for key in untraced:
        one = picture.vertices[key]
        picture.vertices[key] = Vertex(
            one.label, "; ".join(filter(None, (one.note, "has a source that cannot be traced")))
        )
    return picture


def _add(picture: _Picture, arrow: Arrow, edge: Edge, extra: dict[str, str]) -> None:
    picture.arrows.append(arrow)
    picture.answer["edges"].append(vars(edge) | extra)


def _show_trees(picture: _Picture, directions: list[Direction]) -> None:
    start = picture.vertices[picture.start]
    output.say(output.text(start.label, "bold") + output.text(f"  {start.note}" if start.note else "", "dim"))
    for direction in directions:
        arrows = [one for one in picture.arrows if one.is_upstream == (direction == "upstream")]
        lines = output.text(f"\n{direction.capitalize()}" + ("" if arrows else ": nothing is recorded."))
        for line, notes in drawing.tree(picture.start, picture.vertices, arrows):
            lines.append_text(output.text("\n" + line.replace("\n", " "))).append_text(
                output.text("  " + notes.replace("\n", " "), "dim")
            )
        output.say(lines)
