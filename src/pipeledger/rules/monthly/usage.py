"""Where a run's time went: into the queue, and into each dataset."""

from collections.abc import Iterable, Mapping, Sequence

from pipeledger.model.times import elapsed_ms
from pipeledger.rules.slas.compliance import Span

#: A dataset's key, and how long its write took if the attempt timed it.
Write = tuple[str, int | None]


def queued_ms(run: Span, attempts: Iterable[Span]) -> int:
    """Return for how long none of a run's attempts was running."""
    busy_until, end = run
    idle = 0
    for start, stop in sorted(attempts):
        if start > busy_until:
            idle += elapsed_ms(busy_until, min(start, end)) or 0
        busy_until = max(busy_until, stop)
    return idle + (elapsed_ms(busy_until, end) or 0)


def split_attempt(duration_ms: float, writes: Sequence[Write]) -> Mapping[str, float]:
    """Divide an attempt's time among what it wrote. A timed write has its own, and the others share what is left."""
    timed = sum(ms for _, ms in writes if ms is not None)
    # dbt builds several models at once.
    scale = min(1.0, duration_ms / timed) if timed else 1.0
    untimed = {key for key, ms in writes if ms is None}
    shares = dict.fromkeys(untimed, max(0.0, duration_ms - timed) / (len(untimed) or 1))
    for key, ms in writes:
        if ms is not None:
            shares[key] = shares.get(key, 0.0) + ms * scale
    return shares
