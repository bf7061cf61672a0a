"""Which routes an alert matches, and its severity."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

ALERT_KINDS = (
    "sla_breach",
    "sla_at_risk",
    "sla_unknown",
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

    def matches(self, labels: AlertLabels) -> bool:
        return (
            (labels.kind in self.kind if self.kind else not labels.is_warning)
            and (not self.criticality or labels.criticality in self.criticality)
            and (not self.owner or _any_match(owners_in(labels.owner), self.owner, str.lower))
            and (not (self.pipeline or self.dataset) or self._matches_subject(labels))
        )

    def _matches_subject(self, labels: AlertLabels) -> bool:
        patterns = {"pipeline": self.pipeline, "dataset": self.dataset}
        named = [
            (labels.subject_type, labels.subject),
            ("pipeline", labels.pipeline),
            *(one[:2] for one in labels.held),
        ]
        return any(name and _any_match([name], patterns.get(kind, ())) for kind, name in named)


def owners_in(owners: str | None) -> list[str]:
    return [owner for owner in map(str.strip, (owners or "").split(",")) if owner]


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
