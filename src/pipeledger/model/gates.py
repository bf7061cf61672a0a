"""A gate's request and its result."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, get_args

from pipeledger.model.ids import DatasetId

GateVerdict = Literal["pass", "block", "no_write", "unavailable"]
BlockingState = Literal["suspect", "outdated"]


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
class RecentWrite:
    """A write of the gated dataset, or upstream of it, that the store may not have yet."""

    #: None for the gated dataset.
    dataset: DatasetId | None
    at: datetime
    started_at: datetime
    partition: str | None = None
    period_end: datetime | None = None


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
    #: Also block if the write is in one of these states.
    block_on: tuple[BlockingState, ...] = ()
    recent_writes: tuple[RecentWrite, ...] = ()
    #: The name of the gate, if it is itself a check. Its own earlier failure is no reason to fail again.
    own_check: str | None = None


@dataclass(frozen=True)
class GateResult:
    verdict: GateVerdict
    #: Whole sentences, for a log or an exception.
    message: str
    observed_at: datetime | None = None
    rows: int | None = None
    expected_low: int | None = None
    expected_high: int | None = None
    #: The request's `block_on`. A server that is too old to know of that leaves it empty.
    checked_for: tuple[str, ...] = ()


def parse_block_on(states: str | Iterable[str]) -> tuple[BlockingState, ...]:
    wanted = [str(one).strip().lower() for one in ([states] if isinstance(states, str) else states)]
    if unknown := [one for one in wanted if one not in get_args(BlockingState)]:
        raise ValueError(f'block_on has "{unknown[0][:100]}". Write "suspect", "outdated" or both.')
    return tuple(state for state in get_args(BlockingState) if state in wanted)
