"""One pipeline's cost for a day, from imported bills and estimates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pipeledger.rules.cost import sum_costs

NO_COST, ESTIMATED, MIXED = "none", "configured_rate", "mixed"


@dataclass(frozen=True)
class Charge:
    source: str
    amount: float


@dataclass(frozen=True)
class BilledRun:
    duration_ms: int | None
    estimate: float | None
    #: The amounts billed to this run by its id.
    charges: Sequence[Charge] = ()


@dataclass(frozen=True)
class DayCost:
    actual: float | None
    #: Each run's actual cost, else its estimate.
    total: float | None
    source: str
    #: Every run has an actual cost.
    is_actual: bool


def shares(durations: Sequence[int | None]) -> list[float]:
    """Return each run's fraction of the total duration, or equal fractions if the total is zero."""
    total = sum(duration or 0 for duration in durations)
    return [(duration or 0) / total if total else 1 / len(durations) for duration in durations]


def price_runs(runs: Sequence[BilledRun], day_charges: Sequence[Charge]) -> list[float | None]:
    """Return the cost of each of a day's runs: what it was billed, else its estimate."""
    billed = zip(runs, _charges_of(runs, day_charges), strict=True)
    return [sum(charge.amount for charge in own) if own else run.estimate for run, own in billed]


def price_day(runs: Sequence[BilledRun], day_charges: Sequence[Charge]) -> DayCost:
    """Total a day's cost. Its amount is split over its runs by duration; a run's own amount replaces its share."""
    charges: list[Charge] = []
    unbilled = []
    for run, own in zip(runs, _charges_of(runs, day_charges), strict=True):
        charges += own
        if not own:
            unbilled.append(run)
    actual = sum_costs(sorted(charge.amount for charge in charges))
    estimated = sum_costs(run.estimate for run in unbilled)
    sources = {charge.source for charge in charges} | ({ESTIMATED} if estimated is not None else set())
    source = MIXED if len(sources) > 1 else next(iter(sources), NO_COST)
    return DayCost(actual, sum_costs([actual, estimated]), source, is_actual=not unbilled)


def _charges_of(runs: Sequence[BilledRun], day_charges: Sequence[Charge]) -> Iterator[Sequence[Charge]]:
    for run, share in zip(runs, shares([run.duration_ms for run in runs]), strict=True):
        yield run.charges or [Charge(charge.source, charge.amount * share) for charge in day_charges]
