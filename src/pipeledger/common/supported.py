"""The oldest version of each orchestrator that pipeledger works with. No version is too new."""

import re

_OLDEST = {"Airflow": (2, 10), "Dagster": (1, 11)}
#: How the error begins by which `doctor` knows of it.
UNREADABLE_TABLES = "This pipeledger cannot read the tables of Airflow"


def release_of(version: str) -> tuple[int, ...]:
    """Return the leading numbers of a version such as 3.1.0rc1 or 2.10.5+composer."""
    numbers = re.match(r"\d+(\.\d+)*", version)
    return tuple(map(int, numbers[0].split("."))) if numbers else ()


def why_unsupported(orchestrator: str, version: str) -> str | None:
    oldest, release = _OLDEST[orchestrator], release_of(version)
    if not release or release >= oldest:
        return None
    needed = ".".join(map(str, oldest))
    return f"{orchestrator} {version} is not supported, so nothing is recorded. Upgrade to {needed} or later."


def unreadable_tables(version: str, reason: str) -> str:
    return (
        f"{UNREADABLE_TABLES} {version} ({reason}), so runs are not recorded. "
        "Run airflow db migrate if that is due. Otherwise upgrade pipeledger, or go back to the Airflow that worked."
    )
