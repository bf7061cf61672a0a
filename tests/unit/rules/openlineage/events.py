"""OpenLineage events for the rules' tests. A run's id is its job's name, with an optional #number."""

from pipeledger.model.events import AirflowContext, Ancestor, Detail, LineageReported, Output
from pipeledger.model.ids import DatasetId
from tests.unit.rules.times import MINUTE, monday


def minute(number):
    return monday() + number * MINUTE


def ancestor(run_id):
    return run_id and Ancestor(run_id, run_id.partition("#")[0])


def event(run_id, state, at, parent=None, root=None, **fields):
    return LineageReported(
        run_id, ancestor(run_id).job_name, state, minute(at), ancestor(parent), ancestor(root), **fields
    )


def run(run_id, start, end, parent=None, ending="COMPLETE", **fields):
    return [event(run_id, "START", start, parent, **fields), event(run_id, ending, end, parent, **fields)]


def dag(**fields):
    return AirflowContext("dag", "shop", "daily", **fields)


def task(task_id, try_number=1, **fields):
    return AirflowContext("task", "shop", "daily", task_id=task_id, try_number=try_number, **fields)


def table(name):
    return DatasetId("default", name)


def reads(name):
    return Detail(inputs=(table(name),))


def writes(name, rows=None, **fields):
    return Detail(outputs=(Output(table(name), rows, **fields),))
