"""Lays partitions out in a grid: periods across, and a row for each part and for each day of shorter periods."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, NamedTuple

from pipeledger.model.declarations import LOOK_BACK_SECONDS
from pipeledger.reports.partition_grids import STATES, TROUBLES, Cell, PartitionGrid
from pipeledger.web.filters import day
from pipeledger.web.listing import Page
from pipeledger.web.sections import Sections

_MOST_CELLS, _FIRST_ROWS, _FIRST_KEYS, _FIRST_TROUBLES = 1_000, 14, 60, 5


class Column(NamedTuple):
    #: Orders it. The hour that a clock change repeats has two columns.
    place: tuple[Any, ...]
    label: str
    #: The month, over its first column.
    heading: str = ""


@dataclass(frozen=True)
class Row:
    label: str
    #: One for each column. None where there is no partition.
    cells: list[Cell | None]


def laid_out(grid: PartitionGrid | None, sections: Sections) -> dict[str, Any]:
    """Return what parts/partitions.html needs."""
    if grid is None:
        return {"grid": None}
    columns, rows = _arrange(grid.cells)
    most = max(1, _MOST_CELLS // max(1, len(columns)))
    first = min(most, _FIRST_ROWS if columns else _FIRST_KEYS)
    # The rows in trouble are the last to be cut, and each page is drawn in order.
    places = sorted(range(len(rows)), key=lambda at: not any(one and one.state in TROUBLES for one in rows[at].cells))
    shown = sections.page_of("partitions", places, first, most)
    counts = Counter(cell.state for cell in grid.cells)
    return {
        "grid": grid,
        "grid_columns": columns,
        "grid_rows": Page(
            [rows[at] for at in sorted(shown.rows)], shown.number, shown.has_more, shown.skipped, shown.total
        ),
        "grid_counts": {state: counts[state] for state in STATES if counts[state]},
        "grid_troubles": sections.page_of("partition-troubles", grid.troubles, _FIRST_TROUBLES),
        "grid_earlier": (grid.since - timedelta(seconds=LOOK_BACK_SECONDS)).date(),
    }


def _arrange(cells: Sequence[Cell]) -> tuple[list[Column], list[Row]]:
    """Partitions with no period have no columns, and a row each."""
    times = {cell.period: cell.local_time for cell in cells if cell.local_time}
    if not times:
        return [], [Row(cell.key, [cell]) for cell in cells]
    is_by_day = len({at.date() for at in times.values()}) < len(times)
    columns: dict[tuple[Any, ...], Column] = {}
    found: dict[tuple[date, str], dict[tuple[Any, ...], Cell]] = defaultdict(dict)
    is_monthly = len({(at.year, at.month) for at in times.values()}) == len(times) and {
        at.day for at in times.values()
    } == {1}
    for cell in cells:
        if at := cell.local_time:
            if is_by_day:
                column = Column((at.hour, at.minute, at.second, at.fold), f"{at:%H:%M}".removesuffix(":00"))
            else:
                column = Column((at.date(),), *((f"{at:%b}", f"{at:%Y}") if is_monthly else (str(at.day), f"{at:%b}")))
            columns[column.place] = column
            found[at.date() if is_by_day else date.min, cell.part or ""][column.place] = cell
    in_order = sorted(columns.values())
    headed = [
        one._replace(heading="") if index and one.heading == in_order[index - 1].heading else one
        for index, one in enumerate(in_order)
    ]
    return headed, [
        Row(f"{day(on) if is_by_day else ''} {part}".strip(), [found[on, part].get(one.place) for one in in_order])
        for on, part in sorted(found, key=lambda name: (date.max - name[0], name[1]))
    ]
