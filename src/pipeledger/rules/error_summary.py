"""The one text that says why a run failed."""

from pipeledger.model.cutting import cut, cut_error
from pipeledger.model.events import Failure, RunFinished
from pipeledger.model.failures import OUTPUT_HEADING
from pipeledger.model.formatting import counted
from pipeledger.model.preparation import SUMMARY_LIMIT
from pipeledger.rules.rollup import Rollup

UNREPORTED = Failure("UnknownError", "No error was recorded.")
_LABEL_LIMIT = 100


def error_summary(record: RunFinished, rollup: Rollup, failure: Failure | None, label: str | None) -> str | None:
    """Name the first failed node with its `failure`. `label` is that of a mapped instance."""
    first = rollup.first_failure
    if first is None and record.status == "SUCCESS":
        return None
    failure = failure or record.failure or UNREPORTED
    text, others = f"{failure.error_type}: {failure.message}", ""
    # OpenLineage has no map keys. Those here only number the jobs of one name.
    if first and first.map_key is not None and record.run.orchestrator != "openlineage":
        text = f"{first.node_name}[{cut(label or first.map_key, _LABEL_LIMIT)}]: {text}"
    elif first:
        text = f"{first.node_name}: {text}"
    if rollup.other_failed_instances:
        separator = "\n" if OUTPUT_HEADING in text else " "
        others = f"{separator}({counted(rollup.other_failed_instances, 'other instance')} failed too)"
    return cut_error(text, SUMMARY_LIMIT - len(others)) + others
