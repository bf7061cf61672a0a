"""The commands that rerun a step in Airflow."""

from pipeledger.rules.repair.reruns import Work


def airflow_commands(work: Work) -> list[list[str]]:
    return []
