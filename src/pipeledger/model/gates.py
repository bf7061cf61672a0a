"""A gate's request and its result."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

GateVerdict = Literal["pass", "block", "no_write", "unavailable"]


@dataclass(frozen=True)
class UnrecordedWrite:
    """A write that its orchestrator has not reported yet, as when the gate is a step of the same run."""

    node_name: str | None
    observed_at: datetime
    rows: int | None = None
    #: (name, type) pairs.
    columns: tuple[tuple[str, str], ...] | None = None
    partition: str | None = None
    period_end: datetime | None = None
    is_backfill: bool = False


@dataclass(frozen=True)
class GateRequest:
    #: A URI, a name or a unique dotted suffix.
    dataset: str
    #: Judge each writer's newest write since this time. Without it, those of the newest writing run.
    since: datetime | None = None
    #: Judge this write instead, against the stored ones before it.
    write: UnrecordedWrite | None = None
    #: Block on a column that was dropped or retyped. An added one never blocks.
    check_schema: bool = True


@dataclass(frozen=True)
class GateResult:
    verdict: GateVerdict
    #: Whole sentences, for a log or an exception.
    message: str
    observed_at: datetime | None = None
    rows: int | None = None
    expected_low: int | None = None
    expected_high: int | None = None
