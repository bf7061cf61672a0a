"""The keys of the config file, and the values that each takes."""

from collections import Counter
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from pipeledger.config import values
from pipeledger.config.filters import parse_filter
from pipeledger.config.periods import parse_every
from pipeledger.model import partitions
from pipeledger.model.declarations import (
    ANCHORS,
    LOOK_BACK_SECONDS,
    MOST_ROWS,
    NONE,
    TABLE_MAX_TIMESTAMP,
    WATERMARK_STATE,
    bounds_cross,
)
from pipeledger.model.durations import parse_duration
from pipeledger.model.tags import (
    parse_criticality,
    parse_max_age,
    parse_max_duration,
    parse_on_day_off,
    parse_sensitivity,
    parse_timezone,
    parse_working_day,
)
from pipeledger.model.urls import scheme_of
from pipeledger.rules.incidents.routing import ALERT_KINDS, MAX_OPENINGS, SEVERITIES
from pipeledger.rules.partitions.resolution import MOST_PARTITIONS, count_expected

_Item = TypeVar("_Item")
_ODIBI = "is Odibi's"


#: One value, or a list of them.
Many = Annotated[list[_Item], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
Name = Annotated[str, Field(min_length=1)]
Duration = Annotated[str, AfterValidator(values.duration)]
Criticality = Annotated[str, AfterValidator(parse_criticality)]
Timezone = Annotated[str, AfterValidator(parse_timezone)]
Deadline = Annotated[str, AfterValidator(values.deadline)]
MaxDuration = Annotated[str, AfterValidator(parse_max_duration)]
Hours = Annotated[Many[Annotated[str, AfterValidator(values.hours)]], AfterValidator(values.hours_together)]
Rows = Annotated[int, Field(ge=0, le=MOST_ROWS)]
Days = Annotated[int, Field(ge=1, le=36_500)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid")
    #: Keys that are skipped with a warning, and why.
    ignored: ClassVar[dict[str, str]] = {}
    #: Keys that may hold secrets: their variables are expanded only when the value is used.
    deferred: ClassVar[tuple[str, ...]] = ()


class RetentionDays(Section):
    # Health's 30-day figures are read from the daily stats.
    daily_stats: Annotated[int, Field(ge=30, le=36_500)] = 365
    failures: Days = 90
    observability_errors: Days = 90
    runs: Days | None = None
    nodes: Days | None = None
    metrics: Days | None = None
    checks: Days | None = None
    schemas: Days | None = None
    anomalies: Days | None = None
    # The audit profile looks a week back for gaps, and would alert again on one whose alert is gone.
    alerts: Annotated[int, Field(ge=7, le=36_500)] | None = None
    deliveries: Days | None = None
    sla_history: Days | None = None
    costs: Days | None = None
    control: Days | None = None


class System(Section):
    ignored = {"connection": _ODIBI, "path": _ODIBI}
    deferred = ("url",)

    url: Name | None = None
    db_schema: Annotated[str, AfterValidator(values.schema_name)] | None = Field(None, alias="schema")
    environment: Name | None = None
    source: Name | None = None
    ignore: Many[Name] = []
    only: Many[Name] = []
    redact: Many[Annotated[str, AfterValidator(values.regular_expression)]] = []
    cost_per_compute_hour: Annotated[float, Field(ge=0, le=1e9), BeforeValidator(values.plain_number)] | None = None
    retention_days: RetentionDays = RetentionDays()
    spool_max_mb: Annotated[int, Field(ge=1)] = 512


class Connection(Section):
    deferred = ("url",)

    url: Annotated[str, AfterValidator(values.database_url)] | None = None
    conn_id: Name | None = None

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if (self.url is None) == (self.conn_id is None):
            raise ValueError('needs either "url:" or an Airflow "conn_id:", and not both.')
        return self


class Calendar(Section):
    timezone: Timezone | None = None
    days: Annotated[Many[str], Field(min_length=1), AfterValidator(values.weekdays)] = []
    holidays: Many[Annotated[str, AfterValidator(values.holiday_code)]] = []
    closed: Many[Annotated[str, AfterValidator(values.iso_date)]] = []


class Probe(Section):
    connection: Annotated[Name, AfterValidator(str.lower)] | None = None
    conn_id: Name | None = None
    table: Annotated[Name, AfterValidator(values.table_name)]
    column: Name
    filter: Annotated[Name, AfterValidator(parse_filter)] | None = None
    every: Duration = "15m"
    timeout: Annotated[Duration, AfterValidator(values.probe_timeout)] = "20s"
    timezone: Timezone | None = None

    @model_validator(mode="after")
    def _has_one_connection(self) -> Self:
        if (self.connection is None) == (self.conn_id is None):
            raise ValueError('needs either "connection:" or an Airflow "conn_id:", and not both.')
        return self


class Watermark(Section):
    project: Name | None = None
    process: Name | None = None
    name: Name | None = None


class Partitions(Section):
    every: Annotated[str, AfterValidator(parse_every)] | None = None
    within: Annotated[str, AfterValidator(parse_max_age)] | None = None
    by: Annotated[dict[str, Many[Name]], BeforeValidator(values.dimensions)] = {}
    look_back: Duration | None = None
    timezone: Timezone | None = None

    @model_validator(mode="before")
    @classmethod
    def _is_none_or_has_keys(cls, content: Any) -> Any:
        if isinstance(content, str) and content.lower() in (NONE, "off", "false"):
            return {}
        if not (isinstance(content, dict) and content):
            raise ValueError('must be "none", or have keys, like {every: 1d, within: 6h, by: {region: [eu, us]}}.')
        return content

    @model_validator(mode="after")
    def _can_be_expected(self) -> Self:
        if self.timezone and not self.every:
            raise ValueError('has a "timezone" and no "every". An orchestrator\'s partitions have their own zone.')
        look_back = int(parse_duration(self.look_back).total_seconds()) if self.look_back else LOOK_BACK_SECONDS
        if self.within not in (None, NONE) and parse_duration(self.within or "").total_seconds() >= look_back:
            raise ValueError(
                'would stop expecting a partition before it is due. Make "look_back" longer than "within".'
            )
        if self.declared and (count := count_expected(self.declared, look_back)) > MOST_PARTITIONS:
            raise ValueError(
                f"expects {count:,} partitions, over the limit of {MOST_PARTITIONS:,}. "
                'Shorten "look_back", lengthen "every", or list fewer values under "by".'
            )
        return self

    @property
    def declared(self) -> partitions.Partitions | None:
        """None if it only qualifies partitions that are declared elsewhere. Empty partitions cancel those."""
        if (self.within or self.look_back) and not (self.every or self.by):
            return None
        by = tuple((name, tuple(dict.fromkeys(listed))) for name, listed in self.by.items())
        return partitions.Partitions(self.every, self.timezone, by)


class Match(Section):
    name: Name | None = None
    tag: Name | None = None


class DeadlineDays(Section):
    on_day_off: Annotated[str, AfterValidator(parse_on_day_off)] | None = None
    working_day: Annotated[str, AfterValidator(parse_working_day)] | None = None


class DueBy(DeadlineDays):
    """`due_by` as a mapping."""

    at: Deadline | None = None
    cron: Deadline | None = None

    @model_validator(mode="after")
    def _has_one_time(self) -> Self:
        if (self.at is None) == (self.cron is None):
            raise ValueError('needs either "at:" with a time of day or "cron:", and not both.')
        return self


def _as_mapping(due_by: Any) -> Any:
    if isinstance(due_by, list):
        raise ValueError("must be one deadline, not a list.")
    return {"cron": values.deadline(due_by)} if isinstance(due_by, str) else due_by


class WithDeadline(DeadlineDays):
    """A section with a `due_by`, whose days may be given inside it or beside it."""

    due: Annotated[DueBy, BeforeValidator(_as_mapping)] | None = Field(None, alias="due_by")

    @property
    def due_by(self) -> str | None:
        return (self.due.at or self.due.cron) if self.due else None

    @model_validator(mode="after")
    def _takes_days_from_due_by(self) -> Self:
        for key in DeadlineDays.model_fields:
            if inner := getattr(self.due, key, None):
                if getattr(self, key) not in (None, inner):
                    raise ValueError(f'entry has "{key}" both inside "due_by" and beside it. Keep one.')
                setattr(self, key, inner)
        return self


class Entry(WithDeadline):
    """What pipelines and datasets can both declare."""

    noun: ClassVar[str]

    match: Match | None = None
    owner: Many[str] = []
    layer: str | None = None
    freshness_sla: Annotated[str, AfterValidator(parse_max_age)] | None = None
    freshness_anchor: Annotated[str, AfterValidator(values.one_of(*ANCHORS))] | None = None
    refresh_needs_rows: bool | None = None
    timezone: Timezone | None = None
    calendar: Annotated[Name, AfterValidator(str.lower)] | None = None
    probe: Probe | None = None
    watermark: Watermark | None = None
    partitions: Partitions | None = None
    upstream: Many[Name] = []
    business_criticality: Criticality | None = None
    business_owner: str | None = None
    business_process: str | None = None
    notes: str | None = None
    description: str | None = None
    runbook: str | None = None

    @property
    def name(self) -> str | None:
        name: str | None = getattr(self, self.noun)
        return name

    @model_validator(mode="after")
    def _has_required_keys(self) -> Self:
        if (self.name is None) == (self.match is None):
            raise ValueError(f'entry needs either "{self.noun}: NAME" or "match:", and not both.')
        if self.freshness_anchor == TABLE_MAX_TIMESTAMP and self.probe is None:
            raise ValueError(f'entry needs a "probe:" with a connection, table and column for {TABLE_MAX_TIMESTAMP}.')
        return self


class Node(WithDeadline):
    node: Name
    max_duration: MaxDuration | None = None


def _named_once(nodes: list[Node]) -> list[Node]:
    for name, count in Counter(node.node for node in nodes).most_common(1):
        if count > 1:
            raise ValueError(f'has "{name}" more than once. Keep one.')
    return nodes


class Pipeline(Entry):
    noun = "pipeline"
    ignored = {"nodes": _ODIBI}

    pipeline: Name | None = None
    sla_node: Name | None = None
    max_duration: MaxDuration | None = None
    nodes: Annotated[Many[Node], AfterValidator(_named_once)] = []


class Dataset(Entry):
    noun = "dataset"

    dataset: Name | None = None
    aliases: Many[Name] = []
    kind: Annotated[Name, Field(max_length=32), AfterValidator(str.lower)] | None = None
    anomaly_sensitivity: Annotated[str, AfterValidator(parse_sensitivity)] | None = None
    min_rows: Rows | None = None
    max_rows: Rows | None = None

    @model_validator(mode="after")
    def _bounds_are_in_order(self) -> Self:
        if bounds_cross(self.min_rows, self.max_rows):
            raise ValueError('entry has a "min_rows" above its "max_rows", so every load would be flagged.')
        return self

    @model_validator(mode="after")
    def _aliases_have_a_name(self) -> Self:
        if self.aliases and self.dataset is None:
            raise ValueError('entry with "aliases" needs "dataset: NAME", the name that they stand for.')
        return self

    @model_validator(mode="after")
    def _watermark_has_a_process(self) -> Self:
        is_wanted = self.watermark is not None or self.freshness_anchor == WATERMARK_STATE
        if is_wanted and not (self.watermark and self.watermark.process):
            raise ValueError('entry needs "watermark: {process: NAME}", the process that loads the dataset.')
        return self


class RouteMatch(Section):
    owner: Many[Name] = []
    kind: Many[Annotated[str, AfterValidator(values.one_of(*ALERT_KINDS))]] = []
    pipeline: Many[Name] = []
    dataset: Many[Name] = []
    criticality: Many[Criticality] = []
    severity: Annotated[Many[Annotated[str, AfterValidator(values.one_of(*SEVERITIES))]], Field(min_length=1)] = []
    tag: Annotated[Many[Name], Field(min_length=1)] = []


class Route(Section):
    deferred = ("to",)

    match: RouteMatch = RouteMatch()
    to: Annotated[Many[Annotated[str, AfterValidator(values.destination)]], Field(min_length=1)]
    email_owner: bool = False
    remind_every: Duration | None = None
    max_openings: Annotated[int, Field(ge=1)] = MAX_OPENINGS
    include_upstream: bool = False
    after: Duration | None = None
    hours: Hours = []
    outside_hours: Hours = []
    calendar: Annotated[Name, AfterValidator(str.lower)] | None = None
    timezone: Timezone | None = None
    digest: Annotated[str, AfterValidator(values.time_of_day)] | None = None
    only_digest: bool = False
    format: Annotated[str, AfterValidator(values.one_of("auto", "json"))] = "auto"

    @model_validator(mode="after")
    def _has_what_its_keys_need(self) -> Self:
        if self.only_digest and self.digest in (None, NONE):
            raise ValueError('entry with "only_digest" needs the time of the digest, like "digest: 09:00".')
        if self.hours and self.outside_hours:
            raise ValueError('entry has both "hours" and "outside_hours". Keep one.')
        if self.calendar and not (self.hours or self.outside_hours or self.digest):
            raise ValueError('entry with "calendar" needs "hours" or "digest". For whole days: "hours: 00:00-24:00".')
        return self

    @model_validator(mode="after")
    def _email_owner_has_mailto(self) -> Self:
        if self.email_owner and any(scheme_of(url) not in ("", "mailto", "mailtos") for url in self.to):
            raise ValueError('entry with "email_owner" needs a mailto:// or mailtos:// URL in "to".')
        return self


class Alerts(Section):
    deferred = ("heartbeat_url",)

    routes: Many[Route] = []
    heartbeat_url: Annotated[str, AfterValidator(values.web_address)] | None = None
    shadow: bool = False
    early_warning: bool = True
    source_silent_after: Annotated[str, AfterValidator(parse_max_age)] = "15m"
    queued_after: Annotated[str, AfterValidator(parse_max_age)] = "30m"


class Token(Section):
    deferred = ("token",)

    name: Name
    token: Name
    scopes: Annotated[
        Many[Annotated[str, AfterValidator(values.one_of("read", "ingest", "worker", "control", "respond"))]],
        Field(min_length=1),
    ]


class Server(Section):
    tokens: Many[Token] = []
    public_url: Annotated[str, AfterValidator(values.web_address)] | None = None


class Root(Section):
    ignored = {"engine": _ODIBI, "nodes": _ODIBI, "story": _ODIBI}
    deferred = ("providers",)

    project: Name | None = None
    include: Many[Name] = []
    system: System = System(schema=None)
    connections: dict[str, Connection] = {}
    calendars: dict[str, Calendar] = {}
    pipelines: Many[Pipeline] = []
    datasets: Many[Dataset] = []
    alerts: Alerts = Alerts()
    server: Server = Server()
    #: Read by config/providers.py, since each type has keys of its own.
    providers: Any = None
    profile: Annotated[str, AfterValidator(values.one_of("default", "audit"))] = "default"
