"""Draws part of the lineage graph as a tree, or as Mermaid or Graphviz source. Names are never read as markup."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

# Deeper than this, a tree's indentation would leave no room for names.
_MAX_INDENT = 30


@dataclass(frozen=True)
class Vertex:
    label: str
    note: str | None = None


@dataclass(frozen=True)
class Arrow:
    """An edge in the direction of the walk: `near` is the end that is closer to the start."""

    near: str
    far: str
    job: str | None
    is_upstream: bool
    #: It leads to a table that may use a column, and has no column lineage to say so.
    is_possible: bool = False


def tree(start: str, vertices: Mapping[str, Vertex], arrows: Sequence[Arrow]) -> Iterator[tuple[str, str]]:
    """Yield each line below the start, and the notes to show beside it."""
    jobs: dict[str, dict[str, list[str | None]]] = defaultdict(lambda: defaultdict(list))
    for arrow in sorted(arrows, key=lambda arrow: (arrow.is_possible, vertices[arrow.far].label, arrow.job or "")):
        jobs[arrow.near][arrow.far].append(arrow.job)
    expanded = {start}

    def below(path: tuple[str, ...], indent: str) -> list[tuple[tuple[str, ...], str, bool]]:
        children = list(jobs[path[-1]])
        return [((*path, key), indent, key == children[-1]) for key in reversed(children)]

    stack = below((start,), "")
    while stack:
        path, indent, is_last = stack.pop()
        key = path[-1]
        edge_jobs = jobs[path[-2]][key]
        via = ", ".join(dict.fromkeys(filter(None, edge_jobs))) or "declared"
        repeat = "cycle" if key in path[:-1] else "shown above" if key in expanded and jobs[key] else None
        notes = "; ".join(filter(None, (f"via {via}" if any(edge_jobs) else via, vertices[key].note, repeat)))
        yield f"{indent}{'└─' if is_last else '├─'} {vertices[key].label}", notes
        if key not in expanded:
            expanded.add(key)
            stack += below(path, indent + ("   " if is_last else "│  ") * (len(path) < _MAX_INDENT))


def mermaid(vertices: Mapping[str, Vertex], arrows: Sequence[Arrow]) -> Iterator[str]:
    def quoted(*lines: str | None) -> str:
        escaped = (re.sub(r"[^\w ./@-]", lambda found: f"#{ord(found[0])};", line) for line in lines if line)
        return '"' + "<br>".join(escaped) + '"'

    ids = _ids(vertices)
    yield "flowchart LR"
    yield from (f"  {ids[key]}[{quoted(vertex.label, vertex.note)}]" for key, vertex in vertices.items())
    for source, target, job in _flows(arrows):
        yield f"  {ids[source]} -->{f'|{quoted(job)}|' if job else ''} {ids[target]}"


def dot(vertices: Mapping[str, Vertex], arrows: Sequence[Arrow]) -> Iterator[str]:
    def quoted(*lines: str | None) -> str:
        escaped = (re.sub(r'["\\]', r"\\\g<0>", " ".join(line.split())) for line in lines if line)
        return '"' + "\\n".join(escaped).replace("&", "&amp;") + '"'

    ids = _ids(vertices)
    yield from ("digraph lineage {", "  rankdir=LR;", "  node [shape=box];")
    yield from (f"  {ids[key]} [label={quoted(vertex.label, vertex.note)}];" for key, vertex in vertices.items())
    yield from (f"  {ids[source]} -> {ids[target]} [label={quoted(job)}];" for source, target, job in _flows(arrows))
    yield "}"


def _ids(vertices: Mapping[str, Vertex]) -> dict[str, str]:
    return {key: f"n{number}" for number, key in enumerate(vertices)}


def _flows(arrows: Sequence[Arrow]) -> list[tuple[str, str, str | None]]:
    ends = ((*((edge.far, edge.near) if edge.is_upstream else (edge.near, edge.far)), edge.job) for edge in arrows)
    return sorted(set(ends), key=repr)
