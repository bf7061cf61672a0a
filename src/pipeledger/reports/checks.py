"""The results of data checks: those of one run, and each check of a dataset with its history."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import select, true
from sqlalchemy.engine import Connection

from pipeledger.reports.selection import Selection
from pipeledger.store import tables
from pipeledger.store.records import Slice, read_records, select_for

_CHECK = tables.checks.c
#: How many of a dataset's newest results are read to find its checks, and how many of each check's are kept.
_NEWEST_RESULTS, _HISTORY = 2_000, 20


@dataclass(frozen=True)
class CheckRecord:
    dataset_key: str
    dataset_name: str
    check_name: str
    partition: str | None
    passed: bool
    severity: str
    detail: str | None
    checked_at: datetime
    run_id: str
    pipeline_key: str
    node_name: str

    @property
    def state(self) -> str:
        return "PASSED" if self.passed else "WARNING" if self.severity == "warning" else "FAILED"


@dataclass(frozen=True)
class DatasetCheck:
    #: Its newest failure that stands, or else its newest result.
    current: CheckRecord
    #: Its last results, oldest first.
    history: list[CheckRecord]
    #: How many partitions it is failing for.
    failing: int


@dataclass(frozen=True)
class DatasetChecks:
    #: Failing first.
    checks: list[DatasetCheck]
    #: Set if there are older results. A check that has only those is left out, unless it is failing.
    since: datetime | None


def checks_of_dataset(connection: Connection, key: str) -> DatasetChecks:
    newest = list_results(connection, key, Slice(_NEWEST_RESULTS + 1))
    unmended = read_records(connection, CheckRecord, _results(key).where(_CHECK.is_open == true()))
    by_name: dict[str, list[CheckRecord]] = defaultdict(list)
    for one in dict.fromkeys([*newest, *unmended]):
        by_name[one.check_name].append(one)
    is_open = set(unmended)
    checks = [_check(results, is_open) for _, results in sorted(by_name.items())]
    since = newest[-1].checked_at if len(newest) > _NEWEST_RESULTS else None
    return DatasetChecks(sorted(checks, key=lambda check: _worst_first(check.current)), since)


def list_results(connection: Connection, key: str, part: Slice, name: str = "") -> list[CheckRecord]:
    """Return the results of a dataset's checks, or of one of them, newest first."""
    query = _results(key).where(_CHECK.check_name == name) if name else _results(key)
    return read_records(connection, CheckRecord, query, part)


def checks_of_run(connection: Connection, within: Selection, run_id: str) -> list[CheckRecord]:
    """Return each check's last result in a run, worst first."""
    attempts = select(tables.nodes.c.node_id).where(tables.nodes.c.run_id == run_id)
    query = select_for(CheckRecord, tables.checks).where(_CHECK.node_id.in_(attempts))
    found = read_records(connection, CheckRecord, query.order_by(_CHECK.checked_at, _CHECK.check_id))
    last = {(one.dataset_name, one.check_name, one.partition or "", one.dataset_key): one for one in found}
    shown = [last[key] for key in sorted(last) if within.has_dataset(key[-1])]
    return sorted(shown, key=_worst_first)


def _results(key: str) -> Any:
    query = select_for(CheckRecord, tables.checks).where(_CHECK.dataset_key == key)
    return query.order_by(_CHECK.checked_at.desc(), _CHECK.check_id)


def _check(newest_first: list[CheckRecord], unmended: set[CheckRecord]) -> DatasetCheck:
    """One partition's pass does not end the failure of another. A result with no partition is of them all."""
    passed: set[str | None] = set()
    standing: dict[str | None, CheckRecord] = {}
    for one in newest_first:
        is_mended = bool(passed) if one.partition is None else not passed.isdisjoint((None, one.partition))
        if one.passed:
            passed.add(one.partition)
        elif one in unmended and not is_mended:
            standing.setdefault(one.partition, one)
    current = min(standing.values(), key=_worst_first, default=newest_first[0])
    return DatasetCheck(current, newest_first[:_HISTORY][::-1], len(standing))


def _worst_first(result: CheckRecord) -> tuple[bool, bool]:
    return result.passed, result.state == "WARNING"
