"""Which routes an alert matches, and its severity."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from pipeledger.model.owners import split_owners

ALERT_KINDS = (
    "sla_breach",
    "sla_at_risk",
    "sla_unknown",
    "partition_missing",
    "run_failure",
    "run_too_long",
    "load_error",
    "queue_stuck",
    "check_failed",
    "volume_anomaly",
    "schema_change",
    "source_silent",
    "audit_gap",
)
SEVERITIES = ("info", "warning", "error", "critical")
MAX_OPENINGS = 10


class Held(NamedTuple):
    """A pipeline or a dataset that a part of the orchestrator holds back."""

    type: str
    name: str
    key: str


@dataclass(frozen=True)
class AlertLabels:
    """What a route can match on."""

    kind: str
    subject_type: str
    subject: str
    owner: str | None
    criticality: str | None
    #: The pipeline whose run failed a dataset.
    pipeline: str | None = None
    #: Only a route that names its kind takes it.
    is_warning: bool = False
    held: Sequence[Held] = ()
    severity: str | None = None
    tags: Collection[str] = ()


@dataclass(frozen=True)
class Route:
    #: URLs as the file gives them, with ${VAR} still unexpanded.
    to: tuple[str, ...]
    owner: tuple[str, ...] = ()
    kind: tuple[str, ...] = ()
    pipeline: tuple[str, ...] = ()
    dataset: tuple[str, ...] = ()
    criticality: tuple[str, ...] = ()
    #: `to` names a mail server, and the recipients are the owners.
    email_owner: bool = False
    remind_every_seconds: int | None = None
    #: How many openings a chat, mail or pager destination gets in five minutes.
    max_openings: int = MAX_OPENINGS
    severity: tuple[str, ...] = ()
    tag: tuple[str, ...] = ()
    #: It also takes the alerts of what lies upstream of the subjects that it matches.
    include_upstream: bool = False
    #: It is told only of incidents that have been open and unacknowledged for this long.
    after_seconds: int | None = None
    #: Each in its normal form, such as "mon,tue 09:00-17:00".
    hours: tuple[str, ...] = ()
    #: It is told outside those hours, and on the days off.
    inverts_hours: bool = False
    #: The name of the calendar whose days off have no hours and no digest.
    calendar: str | None = None
    timezone: str = "UTC"
    #: When the digest is sent, as five cron fields.
    digest: str | None = None
    only_digest: bool = False
    #: Its http(s) addresses get our JSON, even those of a known service.
    prefers_json: bool = False

    def matches(self, labels: AlertLabels) -> bool:
        return not (self.rejects_alert(labels) or self.rejects_subject(labels))

    def rejects_alert(self, labels: AlertLabels) -> str | None:
        """Return the key of `match` that an alert fails, whatever its subject."""
        if labels.kind not in self.kind if self.kind else labels.is_warning:
            return "kind"
        return "severity" if self.severity and labels.severity not in self.severity else None

    def rejects_subject(self, labels: AlertLabels) -> str | None:
        """Return the first key of `match` that an alert's subject fails."""
        if self.criticality and labels.criticality not in self.criticality:
            return "criticality"
        if self.owner and not matches_owner(labels.owner, self.owner):
            return "owner"
        if self.tag and not _any_match(labels.tags, self.tag):
            return "tag"
        return "name" if (self.pipeline or self.dataset) and not self._matches_subject(labels) else None

    def _matches_subject(self, labels: AlertLabels) -> bool:
        patterns = {"pipeline": self.pipeline, "dataset": self.dataset}
        named = [
            (labels.subject_type, labels.subject),
            ("pipeline", labels.pipeline),
            *(one[:2] for one in labels.held),
        ]
        return any(name and _any_match([name], patterns.get(kind, ())) for kind, name in named)


def matches_owner(owners: str | None, patterns: Collection[str]) -> bool:
    return _any_match(split_owners(owners), patterns, str.lower)


def severity(kind: str, criticality: str | None) -> str:
    is_failure = kind in ("run_failure", "run_too_long")
    if criticality == "High":
        return "critical"
    if criticality == "Low":
        return "info" if is_failure else "warning"
    return "warning" if is_failure else "error"


def _any_match(names: Iterable[str], patterns: Collection[str], fold: Callable[[str], str] = str) -> bool:
    pairs = ((fold(name), fold(pattern)) for name in names for pattern in patterns)
    return any(name == pattern or fnmatchcase(name, pattern) for name, pattern in pairs)
