"""The orchestrator's own connections, which a probe can name by `conn_id` in a process that offers them."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class HostConnection:
    #: Airflow's `conn_type`.
    kind: str
    #: Runs a query, and returns its first value.
    read_value: Callable[[str], object]


#: Opens a connection by its id. It is set in Airflow's courier, and nowhere else.
opener: Callable[[str], HostConnection] | None = None
