"""How each field of an event or a declaration is redacted. One that is not listed here is a name."""

from collections.abc import Callable
from dataclasses import fields
from enum import IntEnum, auto
from functools import cache, partial
from operator import attrgetter
from typing import Any, NamedTuple

from pipeledger.model.ids import UNSET


class Role(IntEnum):
    #: Kept whole. If a part is masked, a digest of the whole is added.
    NAME = auto()
    #: A name that is part of a run's key. Every process must mask it alike, whatever secrets it holds.
    IDENTIFIER = auto()
    #: A word that pipeledger chose or has parsed, which a user's pattern must not rewrite.
    KEYWORD = auto()
    #: A keyword that the recorder's settings fill in.
    SCOPE = auto()
    OWNERS = auto()
    #: A URL, or a name that may be typed as one.
    ADDRESS = auto()
    #: An address that must still name its dataset once both are masked.
    REFERENCE = auto()
    #: These three are cut, each at its own limit.
    PROSE = auto()
    SUMMARY = auto()
    TRACE = auto()
    #: Text that is kept whole.
    CODE = auto()
    #: (name, value) pairs, where the name can say that the value is secret.
    NAMED_VALUES = auto()


_FIELDS = {
    Role.IDENTIFIER: """PipelineId.name PipelineRule.name PipelineRule.pattern dag_id dag_run_id job_name map_key names
        dbt_invocations native_run_id node_deadlines node_due_by node_max_duration node_name run_id sla_node task_id
        task_states tasks teardown_nodes terminal_nodes triggers waits_for dbt_invocation job_namespace node_days
        node_on_day_off node_working_day rerun_of""",
    Role.KEYWORD: """ColumnEdge.kind Output.kind StoppedTrigger.kind anomaly_sensitivity business_criticality closed
        code component due_by freshness_anchor freshness_sla holidays level max_duration native_status orchestrator
        presence providers reporter role routes_id run_type severity state status timezone job_type
        ends_at every excluded follows_inputs key_format partitions_look_back partitions_within periods starts_at style
        on_day_off working_day tool version""",
    Role.OWNERS: "owner",
    Role.ADDRESS: "DatasetRule.pattern aliases runbook url",
    Role.REFERENCE: "DatasetRule.name upstream",
    Role.PROSE: "description detail error_type message notes",
    Role.SUMMARY: "OwnError.message map_label",
    Role.TRACE: "stack_trace",
    Role.CODE: "sql",
    Role.NAMED_VALUES: "fields metrics",
}
_ROLES = {name: role for role, names in _FIELDS.items() for name in names.split()}
_SCOPED = ("project", "environment", "source")


class Layout(NamedTuple):
    #: Returns a record's values, in the order that its class takes them.
    read: Callable[[Any], tuple[Any, ...]]
    #: Makes a record of such values.
    rebuild: Callable[[list[Any]], Any]
    #: Each field's index, name, role and default.
    fields: tuple[tuple[int, str, Role, object], ...]


@cache
def layout_of(kind: Any) -> Layout:
    """Describe a dataclass or a named tuple."""
    if issubclass(kind, tuple):
        defaults = {name: kind._field_defaults.get(name) for name in kind._fields}
        rebuild = kind._make
    else:
        defaults = {field.name: field.default for field in fields(kind)}
        rebuild = partial(_rebuild, kind, tuple(defaults))
    described = ((at, name, _role(kind, name, defaults[name]), defaults[name]) for at, name in enumerate(defaults))
    read = attrgetter(*defaults)
    return Layout(read if len(defaults) > 1 else lambda record: (read(record),), rebuild, tuple(described))


def _rebuild(kind: type, names: tuple[str, ...], values: list[Any]) -> Any:
    # A frozen dataclass's __init__ takes several times as long.
    record: Any = object.__new__(kind)
    record.__dict__.update(zip(names, values))  # noqa: B905
    return record


def _role(kind: type, name: str, default: object) -> Role:
    if name in _SCOPED and default == UNSET:
        return Role.SCOPE
    return _ROLES.get(f"{kind.__name__}.{name}") or _ROLES.get(name, Role.NAME)
