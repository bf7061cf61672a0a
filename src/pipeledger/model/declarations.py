"""What people declare about pipelines and datasets, in the config file or in code."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from datetime import timedelta
from fnmatch import fnmatchcase
from typing import Any

from pipeledger.model.durations import format_duration
from pipeledger.model.ids import DatasetId
from pipeledger.model.partitions import Launch, PartitionMapping, Partitions, restored

WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
CRITICALITIES = ("High", "Medium", "Low")
SENSITIVITIES = ("low", "medium", "high", "off")
ANCHORS = ("run_completion", "table_max_timestamp", "watermark_state")
RUN_COMPLETION, TABLE_MAX_TIMESTAMP, WATERMARK_STATE = ANCHORS
DAY_OFF_RULES = ("skip", "next", "previous")
SKIP, NEXT, PREVIOUS = DAY_OFF_RULES
#: As `freshness_sla`, `due_by` or `calendar`, it cancels the value of a declaration with lower precedence.
NONE = "none"
#: As `max_duration`, the limit is learned from history.
AUTO = "auto"
#: (node, value) pairs. They are plain tuples, since the first release cannot decode a class that it lacks.
ByNode = tuple[tuple[str, str], ...]

#: The largest `min_rows` or `max_rows`.
MOST_ROWS = 10**18
#: For how long back partitions are expected, and bad data is followed.
LOOK_BACK_SECONDS = 35 * 86_400
#: The tags that can name a node, as `due_by:publish=09:00` does, each with its field.
BY_NODE = {tag: f"node_{tag}" for tag in ("max_duration", "due_by", "on_day_off", "working_day")}


@dataclass(frozen=True)
class Calendar:
    """Working days: whole days in one zone."""

    name: str
    timezone: str | None = None
    #: 0 is Monday.
    days: tuple[int, ...] = (0, 1, 2, 3, 4)
    #: Codes of the `holidays` package, such as US, DE-BY or NYSE.
    holidays: tuple[str, ...] = ()
    #: ISO dates.
    closed: tuple[str, ...] = ()


@dataclass(frozen=True)
class Probe:
    """Where to read a table's newest timestamp. The connection is a name, so this holds no secret."""

    connection: str
    table: str
    column: str
    every_seconds: int = 900
    timeout_seconds: int = 20
    #: For a column that has no zone.
    timezone: str | None = None
    #: The Airflow connection that `connection` stands for.
    conn_id: str | None = None
    #: An SQL condition on the rows that count.
    filter: str | None = None


@dataclass(frozen=True)
class Watermark:
    """A watermark of the control tables."""

    #: None means the subject's own project, and a pipeline's own name.
    project: str | None = None
    process: str | None = None
    #: None means the oldest of the process's date watermarks.
    name: str | None = None


@dataclass(frozen=True)
class Declaration:
    owner: str | None = None
    layer: str | None = None
    freshness_sla: str | None = None
    sla_node: str | None = None
    business_criticality: str | None = None
    description: str | None = None
    runbook: str | None = None
    #: Five cron fields.
    due_by: str | None = None
    timezone: str | None = None
    #: The name of one of the config's calendars, in lower case.
    calendar: str | None = None
    freshness_anchor: str | None = None
    probe: Probe | None = None
    watermark: Watermark | None = None
    #: Names of what this waits for: pipelines for a pipeline, datasets for a dataset.
    upstream: tuple[str, ...] = ()
    business_owner: str | None = None
    business_process: str | None = None
    notes: str | None = None
    # For datasets only.
    kind: str | None = None
    anomaly_sensitivity: str | None = None
    # For pipelines only.
    max_duration: str | None = None
    node_max_duration: ByNode = ()
    node_due_by: ByNode = ()
    #: The datasets whose updates start it.
    triggered_by: tuple[DatasetId, ...] = ()
    # From Dagster's freshness policies only. See Sla.
    due_window_seconds: int | None = None
    warn_after_seconds: int | None = None
    # For datasets only: fixed bounds on the rows of each load.
    min_rows: int | None = None
    max_rows: int | None = None
    #: A load of 0 rows is no refresh. False cancels the value of a declaration with lower precedence.
    refresh_needs_rows: bool | None = None
    partitions: Partitions | None = None
    #: How long after its period ends a partition is due, and for how long back partitions are expected.
    partitions_within: str | None = None
    partitions_look_back: str | None = None
    # From an orchestrator's code only.
    partition_mappings: tuple[PartitionMapping, ...] = ()
    launch: Launch | None = None
    #: Where a deadline on a day off goes, and on which working day of the month it falls. Nodes inherit both.
    on_day_off: str | None = None
    working_day: str | None = None
    node_on_day_off: ByNode = ()
    node_working_day: ByNode = ()

    def __post_init__(self) -> None:
        # Decoding gives plain tuples.
        if self.partitions:
            object.__setattr__(self, "partitions", restored(Partitions, self.partitions))
        if self.launch:
            object.__setattr__(self, "launch", restored(Launch, self.launch))
        if self.partition_mappings:
            mappings = tuple(restored(PartitionMapping, one) for one in self.partition_mappings)
            object.__setattr__(self, "partition_mappings", mappings)

    def over(self, weaker: "Declaration") -> "Declaration":
        """Fill this declaration's unset fields from one with lower precedence. Upstreams are combined."""
        values: dict[str, Any] = {
            field.name: getattr(self, field.name) or getattr(weaker, field.name) for field in fields(self)
        }
        values["upstream"] = tuple(dict.fromkeys(self.upstream + weaker.upstream))
        for name in BY_NODE.values():
            values[name] = tuple(sorted(dict(getattr(weaker, name) + getattr(self, name)).items()))
        # These qualify a term, and go with it when it is replaced.
        values["due_window_seconds"] = (self if self.due_by else weaker).due_window_seconds
        values["warn_after_seconds"] = (self if self.freshness_sla else weaker).warn_after_seconds
        if self.due_by and weaker.due_by:
            values["working_day"] = self.working_day
        replaced = dict(self.node_due_by).keys() & dict(weaker.node_due_by).keys() - dict(self.node_working_day).keys()
        values["node_working_day"] = tuple(pair for pair in values["node_working_day"] if pair[0] not in replaced)
        values["refresh_needs_rows"] = (weaker if self.refresh_needs_rows is None else self).refresh_needs_rows
        # 0 is a bound too. One that contradicts the stronger declaration's other bound gives way.
        low = weaker.min_rows if self.min_rows is None else self.min_rows
        high = weaker.max_rows if self.max_rows is None else self.max_rows
        if bounds_cross(low, high):
            low, high = self.min_rows, self.max_rows
        values["min_rows"], values["max_rows"] = low, high
        return Declaration(**values)


def bounds_cross(min_rows: int | None, max_rows: int | None) -> bool:
    return min_rows is not None and max_rows is not None and min_rows > max_rows


@dataclass(frozen=True)
class Sla:
    """An SLA with its calendar looked up. It has a maximum age, a deadline, or both."""

    freshness_sla: str | None = None
    due_by: str | None = None
    timezone: str = "UTC"
    calendar: Calendar | None = None
    anchor: str = RUN_COMPLETION
    node: str | None = None
    probe: Probe | None = None
    watermark: Watermark | None = None
    #: Further deadlines, each of one node. The SLA is met only while they all are.
    node_deadlines: ByNode = ()
    #: A deadline is met by any refresh from this long before it, and by no earlier one.
    due_window_seconds: int | None = None
    #: It is at risk from this long after a refresh.
    warn_after_seconds: int | None = None
    #: A load of 0 rows is no refresh. One whose count is not known is.
    needs_rows: bool = False
    on_day_off: str = SKIP
    #: Counted from the month's end if negative. It takes the place of the days in `due_by`.
    working_day: int | None = None
    #: (node, on_day_off, working_day) for each of `node_deadlines` that has either.
    node_days: tuple[tuple[str, str, int | None], ...] = ()

    def days_of(self, node: str) -> tuple[str, int | None]:
        """Return the `on_day_off` and `working_day` of one of `node_deadlines`."""
        return next(((rule, day) for name, rule, day in self.node_days if name == node), (SKIP, None))

    @property
    def label(self) -> str:
        window = (
            self.due_window_seconds and f"in the {format_duration(timedelta(seconds=self.due_window_seconds))} before"
        )
        deadline = self.due_by and f"{_day_in_words(self.working_day)}{window or 'by'} {self.due_by}"
        terms = " and ".join(filter(None, (self.freshness_sla, deadline)))
        if self.node_deadlines:
            own = f"{self.node} {terms}" if self.node else terms
            terms = ", ".join([*(self._node_label(node, due_by) for node, due_by in self.node_deadlines), own])
        terms += f" {self.timezone}" if self.timezone != "UTC" and (deadline or self.node_deadlines) else ""
        terms += _move_in_words(self.on_day_off)
        qualifiers = ([self.calendar.name] if self.calendar else []) + (["needs rows"] if self.needs_rows else [])
        return f"{terms} ({', '.join(qualifiers)})" if qualifiers else terms

    def _node_label(self, node: str, due_by: str) -> str:
        on_day_off, working_day = self.days_of(node)
        return f"{node} {_day_in_words(working_day)}by {due_by}{_move_in_words(on_day_off)}"


def _day_in_words(working_day: int | None) -> str:
    if working_day is None:
        return ""
    if working_day == -1:
        return "last working day "
    return f"working day {abs(working_day)} {'from the end ' if working_day < 0 else ''}"


def _move_in_words(on_day_off: str) -> str:
    return "" if on_day_off == SKIP else f" or the {on_day_off} working day"


@dataclass(frozen=True)
class ExpectedPartitions:
    """A declaration of partitions, with its zone and its calendar looked up."""

    partitions: Partitions
    #: None means that a gap is reported, and never alerted.
    within_seconds: int | None = None
    look_back_seconds: int = LOOK_BACK_SECONDS
    calendar: Calendar | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "partitions", restored(Partitions, self.partitions))


@dataclass(frozen=True)
class PipelineRule:
    """One entry of the config's `pipelines`: for one name, or for all that match a pattern and a tag."""

    declaration: Declaration
    name: str | None = None
    pattern: str | None = None
    tag: str | None = None

    def matches(self, name: str, tags: Iterable[str]) -> bool:
        return (self.pattern is None or fnmatchcase(name, self.pattern)) and (self.tag is None or self.tag in tags)


@dataclass(frozen=True)
class DatasetRule(PipelineRule):
    """One entry of the config's `datasets`. Names are as typed: a URI, a whole name or a dotted suffix."""

    #: Other names of the named dataset. They may hold * and ?.
    aliases: tuple[str, ...] = ()


@dataclass(frozen=True)
class Retention:
    """Days that each table keeps. None keeps everything."""

    daily_stats: int | None = 365
    failures: int | None = 90
    observability_errors: int | None = 90
    runs: int | None = None
    nodes: int | None = None
    metrics: int | None = None
    checks: int | None = None
    schemas: int | None = None
    anomalies: int | None = None
    alerts: int | None = None
    deliveries: int | None = None
    sla_history: int | None = None
    costs: int | None = None
    control: int | None = None


@dataclass(frozen=True)
class AlertPolicy:
    #: Incidents are recorded, and nothing is sent.
    shadow: bool = False
    early_warning: bool = True
    #: How long a source may go without reporting. None turns the check off.
    silent_after_seconds: int | None = 900
    #: How long work may wait in a queue. None turns the check off.
    queued_after_seconds: int | None = 1_800


@dataclass(frozen=True)
class ProjectConfig:
    """The part of a config file that is copied to the store. It holds no secret."""

    pipelines: tuple[PipelineRule, ...] = ()
    cost_per_compute_hour: float | None = None
    retention: Retention = Retention()
    has_routes: bool = False
    datasets: tuple[DatasetRule, ...] = ()
    calendars: tuple[Calendar, ...] = ()
    alerts: AlertPolicy = AlertPolicy()
    #: Their names, so that a process with no config file still fills their outbox.
    providers: tuple[str, ...] = ()
    #: A digest of the routes, so that a process can tell whether its own are the newest.
    routes_id: str | None = None
