"""Records what an attempt has read of dbt's artifacts. Nothing here raises."""

import os
import time
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pipeledger.model.dbt import with_dbt_error
from pipeledger.model.events import AttemptReported, Event
from pipeledger.model.ids import stable_id
from pipeledger.recorder.never_raises import never_raises
from pipeledger.recorder.recorder import Recorder, logger
from pipeledger.recorder.shared_files import open_file

if TYPE_CHECKING:
    from pipeledger.dbt.tasks import DbtReport

# This bounds how long the store can lack a declaration, if its event was lost or another host's replaced it.
_REMEMBERED_SECONDS = 600


def read_dbt(dbt: "DbtReport", path: str | os.PathLike[str], since: datetime, namespace: str | None) -> None:
    """Add a folder's artifacts to a report, or else the reason why they cannot be read."""
    try:
        if not dbt.read(Path(path), since, os.environ, namespace):
            logger.warning("pipeledger: %s has no results of dbt from this attempt, so none were recorded.", path)
    except Exception as error:
        dbt.problems.append(error)


def with_dbt_events(dbt: "DbtReport", report: AttemptReported, recorder: Recorder) -> list[Event]:
    """Return an attempt's report among the events of its dbt project. The owners come first, for its alerts."""
    with never_raises("dbt", lambda: recorder):
        for problem in dbt.problems:
            recorder.warn("dbt", problem)
        if recorder.settings.scope.records(report.run.pipeline.name):
            explained = with_dbt_error(report) if dbt.has_ended_badly else report
            return [*dbt.events(partial(_is_news, recorder)), explained, *dbt.queries]
    return [report]


def _is_news(recorder: Recorder, location: str, digest: str) -> bool:
    """Tell whether this host has not just declared the same. Cosmos runs dbt once for each of thousands of models."""
    path = recorder.spool.folder / f"declared-{stable_id(recorder.settings.scope.project_id, location)}"
    with suppress(OSError), open_file(path, "rb") as file:
        if file.read() == digest.encode() and abs(time.time() - path.stat().st_mtime) < _REMEMBERED_SECONDS:
            return False
    with suppress(OSError), open_file(path, "wb") as file:
        file.write(digest.encode())
    return True
