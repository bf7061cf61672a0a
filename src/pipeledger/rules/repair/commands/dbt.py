"""The commands that rerun a step in dbt."""

from pipeledger.rules.repair.reruns import Work


def dbt_commands(work: Work) -> list[list[str]]:
    return []
