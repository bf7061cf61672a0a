"""Which routes an alert matches, and its severity."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

ALERT_KINDS = (
    "sla_breach",
    "sla_at_risk",
    "sla_unknown",
    "run_failure",
    "volume_anomaly",
    "schema_change",
    "source_silent",
    "audit_gap",
)


@dataclass(frozen=True)
class AlertLabels:
    """What a route can match on."""

    kind: str
    subject_type: str
    subject: str
    owner: str | None
    criticality: str | None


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

    def matches(self, labels: AlertLabels) -> bool:
        owners = [owner.strip() for owner in (labels.owner or "").lower().split(",") if owner.strip()]
        subjects = {"pipeline": self.pipeline, "dataset": self.dataset}.get(labels.subject_type, ())
        return (
            (not self.kind or labels.kind in self.kind)
            and (not self.criticality or labels.criticality in self.criticality)
            and (not self.owner or _any_match(owners, [owner.lower() for owner in self.owner]))
            and (not (self.pipeline or self.dataset) or _any_match([labels.subject], subjects))
        )


def severity(kind: str, criticality: str | None) -> str:
    if criticality == "High":
        return "critical"
    if criticality == "Low":
        return "info" if kind == "run_failure" else "warning"
    return "warning" if kind == "run_failure" else "error"


def _any_match(names: Iterable[str], patterns: Iterable[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for name in names for pattern in patterns)
