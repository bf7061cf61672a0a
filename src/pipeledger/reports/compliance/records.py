"""What the scores of SLAs are made from."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy.engine import Connection

from pipeledger.rules.slas.compliance import Miss, Span
from pipeledger.rules.slas.scores import Score, Tenure, Window, score
from pipeledger.store.projects import ProjectId, load_projects


class SlaRecord(NamedTuple):
    """One subject's terms and misses. With no key, it is the average of several whose days are alike."""

    key: str | None
    subjects: int
    tenures: Sequence[Tenure]
    misses: Sequence[Miss] = ()
    excuses: Sequence[Span] = ()
    name: str = ""

    def score(self, window: Window, tenures: Sequence[Tenure] | None = None) -> Score:
        return score(window, tenures or self.tenures, self.misses, self.excuses)


def window_starts(connection: Connection, rows: Iterable[Any], window: Window) -> dict[ProjectId, datetime]:
    """Return where the window starts for the project that leads each row. Cleanup may have deleted earlier misses."""
    projects = load_projects(connection, {(row[0], row[1]) for row in rows})
    return {scope: max(window.start, project.kept_from("sla_history")) for scope, project in projects.items()}
