"""The results of data checks: those of one run, and each check of a dataset with its history."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.reports.selection import Selection
from pipeledger.store import tables
from pipeledger.store.records import read_records, select_for

_CHECK = tables.checks.c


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


def checks_of_run(connection: Connection, within: Selection, run_id: str) -> list[CheckRecord]:
    """Return each check's last result in a run, worst first."""
    attempts = select(tables.nodes.c.node_id).where(tables.nodes.c.run_id == run_id)
    query = select_for(CheckRecord, tables.checks).where(_CHECK.node_id.in_(attempts))
    found = read_records(connection, CheckRecord, query.order_by(_CHECK.checked_at, _CHECK.check_id))
    last = {(one.dataset_name, one.check_name, one.partition or "", one.dataset_key): one for one in found}
    shown = [last[key] for key in sorted(last) if within.has_dataset(key[-1])]
    return sorted(shown, key=lambda one: (one.passed, one.state == "WARNING"))
