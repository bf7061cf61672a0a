"""The options of `airflow tasks clear` that select some tasks of a DAG."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from graphlib import TopologicalSorter

Graph = Mapping[str, Sequence[str]]


def task_options(graph: Graph, wanted: Collection[str], *, has_regex: bool, with_downstream: bool) -> list[list[str]]:
    """Return the options of each command, in order. There are none if the tasks cannot be told from others."""
    if not graph:
        # Its tasks are not known, so only an exact match is safe.
        return [_by_regex(wanted, with_downstream)] if has_regex else []
    if not graph.keys() >= set(wanted):
        # A task has been renamed or removed since it ran.
        return []
    allowed = {*wanted, *_below(graph, wanted)}
    chosen = allowed if with_downstream else _with_between(graph, wanted)
    if not has_regex:
        # Airflow 3.0 to 3.3 clear every task whose id contains the text. That is borne where they ran on the bad data.
        while (
            matched := _with_between(graph, {task for task in graph if any(one in task for one in chosen)})
        ) != chosen:
            if not matched <= allowed:
                return _by_text(graph, wanted, allowed) if with_downstream else []
            chosen = matched
    if chosen == graph.keys():
        return [[]]
    if has_regex:
        return [_by_regex(wanted if with_downstream else chosen, with_downstream)]
    return _by_text(graph, chosen, chosen)


def option(name: str, value: str) -> list[str]:
    """A value that starts with a dash would be read as another option."""
    return [f"{name}={value}"] if value.startswith("-") else [name, value]


def _by_regex(tasks: Iterable[str], with_downstream: bool) -> list[str]:
    names = sorted(map(re.escape, tasks))
    pattern = names[0] if len(names) == 1 else f"({'|'.join(names)})"
    return ["--task-regex", f"^{pattern}$", *["--downstream"] * with_downstream]


def _by_text(graph: Graph, tasks: Collection[str], allowed: set[str]) -> list[list[str]]:
    """Take one command for each task, upstream first, since the scheduler starts it as soon as it is cleared."""
    commands, cleared = [], set[str]()
    for task in _in_order(graph):
        if task in tasks and task not in cleared:
            if not (matched := {other for other in graph if task in other}) <= allowed:
                return []
            below = _below(graph, matched) - matched
            takes_below = bool(below) and below <= allowed
            commands.append([*option("--task-regex", task), *["--downstream"] * takes_below])
            cleared |= matched | below if takes_below else matched
    return commands


def _with_between(graph: Graph, tasks: Collection[str]) -> set[str]:
    """Add the tasks on a path between two of these. A task waits only for those directly upstream of it."""
    return {*tasks, *(_below(graph, tasks) & _below(_reversed(graph), tasks))}


def _below(graph: Graph, tasks: Iterable[str]) -> set[str]:
    found, waiting = set(), list(tasks)
    while waiting:
        new = [task for task in graph.get(waiting.pop(), ()) if task not in found]
        found.update(new)
        waiting += new
    return found


def _reversed(graph: Graph) -> Graph:
    upstream: dict[str, list[str]] = {task: [] for task in graph}
    for task, below in graph.items():
        for other in below:
            upstream.setdefault(other, []).append(task)
    return upstream


def _in_order(graph: Graph) -> Iterable[str]:
    return TopologicalSorter(_reversed(graph)).static_order()
