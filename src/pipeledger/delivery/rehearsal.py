"""Records a made-up run and rolls it back, to find a store that answers but cannot be written."""

from uuid import uuid4

from sqlalchemy.engine import Connection

from pipeledger.model.datasets import parse_dataset
from pipeledger.model.events import AttemptReported, Detail, Event, Failure, Outcome, Output, RunFinished, RunStarted
from pipeledger.model.ids import PipelineId, RunKey
from pipeledger.model.preparation import Preparer
from pipeledger.model.times import utc_now
from pipeledger.monitoring.derived import apply_changes
from pipeledger.store.database import Store
from pipeledger.store.facts import lock_keys, write_facts
from pipeledger.store.write_check import take_space, touch_every_table

_NAME = "pipeledger_doctor"


def rehearse_recording(store: Store, preparer: Preparer) -> None:
    """Raise what recording a run would raise. Nothing is committed."""
    events = preparer.prepare(_made_up_run())

    def write(connection: Connection) -> None:
        touch_every_table(connection)
        take_space(connection)
        now = utc_now()
        apply_changes(connection, write_facts(connection, events, now), now)

    store.rehearse(write, lock_keys(events))


def _made_up_run() -> list[Event]:
    run, now = RunKey(PipelineId(_NAME), "python", str(uuid4())), utc_now()
    failed, passed = Outcome("FAILURE", "failed", now, now), Outcome("SUCCESS", "success", now, now)
    detail = Detail((parse_dataset(f"{_NAME}_in"),), (Output(parse_dataset(f"{_NAME}_out"), rows=1),))
    return [
        RunStarted(run, now),
        AttemptReported(run, _NAME, 1, "orchestrator", now, failed, failure=Failure("Error", "Made up.")),
        AttemptReported(run, _NAME, 2, "orchestrator", now, passed, detail=detail),
        RunFinished(run, "SUCCESS", "success", now, now, now),
    ]
