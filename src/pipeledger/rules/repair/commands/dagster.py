"""The commands that rerun a step in Dagster."""

from pipeledger.rules.repair.reruns import Work


def dagster_commands(work: Work) -> list[list[str]]:
    return []
