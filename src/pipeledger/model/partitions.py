"""How a dataset or a pipeline is partitioned, and how its orchestrator reruns it.

These are tuples, since the first release cannot decode a class that it lacks. Add items at the end, with defaults.
"""

from typing import Any, Literal, NamedTuple, TypeVar

from pipeledger.model.ids import DatasetId

_Record = TypeVar("_Record", bound=tuple[Any, ...])


class Partitions(NamedTuple):
    #: Where periods end: five cron fields, or a fixed length such as "5400s". None if there is no time dimension.
    every: str | None = None
    timezone: str | None = None
    #: The other dimensions, as (name, values) pairs. The only one of a Dagster asset has the name "".
    by: tuple[tuple[str, tuple[str, ...]], ...] = ()
    #: Whose spelling of keys it has: ours (`region=eu`), Dagster's (`2026-12-23|eu`) or Airflow's.
    style: Literal["named", "dagster", "airflow"] = "named"
    #: The `strftime` format of a period's key.
    key_format: str | None = None
    #: How many of the other dimensions come before the period in one of Dagster's keys.
    time_position: int = 0
    #: ISO times: the start of the first period, from which a fixed length is counted, and the end of the last.
    starts_at: str | None = None
    ends_at: str | None = None
    #: How many periods exist beyond the last that has ended, or fewer if it is negative.
    end_offset: int = 0
    #: The starts of the periods that do not exist, each as cron or as an ISO time.
    excluded: tuple[str, ...] = ()
    #: A period goes by its end, as does a run of an Airflow timetable that has no data intervals.
    is_named_by_end: bool = False


class PartitionMapping(NamedTuple):
    """Which partitions of one input a partition is built from, where they are not the same ones."""

    upstream: DatasetId
    #: "last" is the newest period there is, and "listed" the partitions in `keys`.
    periods: Literal["same", "all", "last", "listed"] = "same"
    #: How many of the reader's own periods the start and the end of its period are moved by.
    start_offset: int = 0
    end_offset: int = 0
    #: (own dimension, the input's, (own value, the input's) pairs or None for equal values). Any other dimension of
    #: the input is read whole. None matches dimensions by name.
    dimensions: tuple[tuple[str, str, tuple[tuple[str, str], ...] | None], ...] | None = None
    keys: tuple[str, ...] = ()


class Launch(NamedTuple):
    """What a command that reruns a pipeline or a dataset must know of its orchestrator's code."""

    #: "airflow", "dagster" or "dbt".
    tool: str
    version: str = ""
    #: What the tool's commands call it, where that is not its name here: an asset's key, or a dbt selector.
    selector: str | None = None
    #: The arguments that lead the command to the code, such as ("-m", "shop.definitions").
    arguments: tuple[str, ...] = ()
    #: The orchestrator rebuilds it when an input is updated: any of its partitions, or only the newest.
    follows_inputs: Literal["no", "newest", "all"] = "no"
    #: One run can build a range of partitions.
    takes_ranges: bool = False
    #: It can be built without the other outputs of its node.
    is_separable: bool = True
    #: The periods of a DAG's timetable, whether or not they are its partitions. Decoding leaves it a plain tuple.
    schedule: Partitions | None = None
    catches_up: bool = False
    #: Where periods are named by their end: how long before it a run's logical date is. None if that varies.
    interval_seconds: int | None = 0
    #: Each task of a DAG, with those directly downstream of it.
    tasks: tuple[tuple[str, tuple[str, ...]], ...] = ()
    #: One run can build only datasets that have the same id and partitions. It is empty where there are none.
    partitions_id: str = ""
    #: A partition may read more of an input than the same partition, so the input must be complete first.
    reads_other_partitions: bool = False
    #: Its partitions are run by a backfill, and `arguments` lead to its place in Dagster's workspace.
    is_backfilled: bool = False


def restored(kind: type[_Record], items: tuple[Any, ...]) -> _Record:
    """Make a record of a decoded tuple, to which a newer version may have added items."""
    record: Any = kind
    return items if isinstance(items, kind) else record(*items[: len(record._fields)])
