"""The versions of each orchestrator that pipeledger works with. None is too new until it is known not to work."""

import re

_OLDEST = {"Airflow": (2, 10), "Dagster": (1, 11)}
# Airflow 3.4 has neither `task_instance_history` nor `map_index`, so no run would end and every SLA would breach.
_TOO_NEW = {"Airflow": (3, 4)}


def release_of(version: str) -> tuple[int, ...]:
    """Return the leading numbers of a version such as 3.1.0rc1 or 2.10.5+composer."""
    numbers = re.match(r"\d+(\.\d+)*", version)
    return tuple(map(int, numbers[0].split("."))) if numbers else ()


def why_unsupported(orchestrator: str, version: str) -> str | None:
    oldest, release = _OLDEST[orchestrator], release_of(version)
    if release and release < oldest:
        advice = f"Upgrade to {_spelled(oldest)} or later."
    elif (too_new := _TOO_NEW.get(orchestrator)) and release >= too_new:
        advice = f"This pipeledger needs a version before {_spelled(too_new)}."
    else:
        return None
    return f"{orchestrator} {version} is not supported, so nothing is recorded. {advice}"


def _spelled(release: tuple[int, ...]) -> str:
    return ".".join(map(str, release))
