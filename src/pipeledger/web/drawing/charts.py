"""Charts of bars, bands and points. x is in percent and y in pixels, so that text never stretches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from math import ceil, floor

HEIGHT = 150
_MAX_STEPS = 4
_LABELS = 5
# A chart with fewer slots is aligned to the right, and its slots are as wide as if it had this many.
_MIN_SLOTS = 14
_MIN_BAR_HEIGHT = 2
_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1_800, 3_600, 7_200, 21_600)


@dataclass(frozen=True)
class Slot:
    """What to draw for one day, run or load."""

    label: str
    title: str
    #: (from, to, tone)
    spans: tuple[tuple[float, float, str], ...] = ()
    #: (value, tone). Points are joined by a line.
    point: tuple[float, str] | None = None
    link: str | None = None


@dataclass(frozen=True)
class PlacedSlot:
    slot: Slot
    left: float
    #: (top, height, tone)
    spans: list[tuple[float, float, str]]
    point_y: float | None
    has_label: bool


@dataclass(frozen=True)
class Chart:
    columns: list[PlacedSlot]
    column_width: float
    #: (y, label)
    levels: list[tuple[float, str]]
    height: int = HEIGHT


def round_steps() -> Iterator[float]:
    return (digit * 10.0**power for power in count() for digit in (1, 2, 5))


def fine_steps() -> Iterator[float]:
    return (step / 100 for step in round_steps())


def time_steps() -> Iterator[float]:
    """Yield axis steps for durations, in milliseconds."""
    yield from (seconds * 1_000 for seconds in _SECONDS)
    yield from (days * 86_400_000 for days in round_steps())


def draw(
    slots: Sequence[Slot],
    format_value: Callable[[float], str | None],
    steps: Callable[[], Iterator[float]] = round_steps,
    *,
    from_zero: bool = True,
    up_to: float = 0,
) -> Chart:
    values = [value for slot in slots for *ends, _ in slot.spans for value in ends]
    values += [slot.point[0] for slot in slots if slot.point]
    low, high = min([*values, 0 if from_zero else up_to]), max([*values, up_to])
    step = next(size for size in steps() if ceil(high / size) - floor(low / size) <= _MAX_STEPS)
    first, last = floor(low / step), ceil(high / step)
    if first == last:
        first, last = (first, last + 1) if from_zero else (first - 1, last)

    def y_of(value: float) -> float:
        return round(HEIGHT * (last - value / step) / (last - first), 1)

    def span(start: float, end: float, tone: str) -> tuple[float, float, str]:
        # One failure among a thousand runs must still show.
        height = max(round(abs(y_of(start) - y_of(end)), 1), _MIN_BAR_HEIGHT)
        return y_of(min(start, end)) - height, height, tone

    places = max(len(slots), _MIN_SLOTS)
    columns = [
        PlacedSlot(
            slot,
            round(100 * (places - len(slots) + index) / places, 3),
            [span(*ends) for ends in slot.spans],
            y_of(slot.point[0]) if slot.point else None,
            (len(slots) - 1 - index) % ceil(places / _LABELS) == 0,
        )
        for index, slot in enumerate(slots)
    ]
    levels = [(y_of(level * step), format_value(level * step) or "") for level in range(first, last + 1)]
    return Chart(columns, round(100 / places, 3), levels)
