"""The shell command that carries out one step of a plan."""

from pipeledger.model.redaction import MASK
from pipeledger.rules.repair.commands.airflow import airflow_commands
from pipeledger.rules.repair.commands.dagster import dagster_commands
from pipeledger.rules.repair.commands.dbt import dbt_commands
from pipeledger.rules.repair.reruns import Work

_BY_ORCHESTRATOR = {"airflow": airflow_commands, "dagster": dagster_commands, "dbt": dbt_commands}
WITH_COMMANDS = _BY_ORCHESTRATOR.keys()


def commands_for(work: Work) -> list[list[str]]:
    """Return the words of each command, in order. There are none unless they do all of the work."""
    write = _BY_ORCHESTRATOR.get(work.orchestrator)
    commands = write(work) if write else []
    # A word that was redacted would select nothing, or something else.
    return [] if any(MASK in word for words in commands for word in words) else commands
