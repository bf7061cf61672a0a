"""Runs and nodes that are still running past their `max_duration`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from statistics import median
from typing import NamedTuple

from pipeledger.model.durations import format_duration
from pipeledger.model.events import CANCELLED
from pipeledger.model.formatting import listed
from pipeledger.model.platform import InFlight
from pipeledger.model.times import format_time
from pipeledger.rules.incidents import model
from pipeledger.rules.incidents.facts import Overrun
from pipeledger.rules.incidents.model import Alert, AlertSubject, Finding
from pipeledger.rules.incidents.obstacles import holding_alert

#: No learnt limit is shorter.
AUTO_MARGIN = timedelta(minutes=5)
_AUTO_FEWEST_RUNS, _AUTO_FACTOR = 5, 1.5
_MAX_NAMED = 5


class RunProgress(NamedTuple):
    """What has become of the run that an alert is about."""

    is_active: bool = False
    #: What passed its limit is still running, so the limit was raised or removed.
    is_unchanged: bool = False
    status: str | None = None
    native_status: str | None = None
    ended_at: datetime | None = None
    #: The success of the node that was over its limit, and of a run that started later.
    node_done_at: datetime | None = None
    later_done_at: datetime | None = None


def learnt_limit(durations: Sequence[timedelta]) -> timedelta | None:
    """Return the limit that recent successes imply. The longest is left out, or one hang would hide the next."""
    if len(durations) < _AUTO_FEWEST_RUNS:
        return None
    usual = timedelta(seconds=median(one.total_seconds() for one in durations))
    return max(sorted(durations)[-2] * _AUTO_FACTOR, usual + AUTO_MARGIN)


def overrun_findings(
    overruns: Iterable[Overrun], subjects: Mapping[str, AlertSubject], *, hold: bool
) -> Iterator[Finding]:
    """Yield one finding for each pipeline, about whatever passed its limit first."""
    by_pipeline: dict[str, list[Overrun]] = {}
    for one in sorted(overruns, key=lambda one: (one.passed_at, one.run_id, one.work.node_name or "")):
        by_pipeline.setdefault(one.pipeline_key, []).append(one)
    for key, (first, *others) in by_pipeline.items():
        if key not in subjects or subjects[key].is_retired:
            continue
        subject, work = subjects[key], first.work
        limit = format_duration(first.limit)
        limit = f"the {limit} that its recent runs allow" if first.is_learnt else f"its max_duration of {limit}"
        name = f"{subject.name} / {node_label(work)}" if work.node_name else _with_item(subject.name, work)
        text = f"{name} has been {_doing(work)} since {format_time(work.started_at)}, past {limit}."
        text += f" {describe_node(first.busy_node)}" if first.busy_node else ""
        text += f" {subject.name} is paused, so no more of its tasks will start." if first.is_paused else ""
        if nodes := sorted({one.work.node_name for one in others if one.work.node_name} - {work.node_name}):
            text += f" Also past a limit: {listed(nodes, _MAX_NAMED)}."
        assets = list({asset.key: asset for one in (first, *others) for asset in one.assets}.values())
        alert = holding_alert(subject, model.RUN_TOO_LONG, text, assets, first.passed_at)._replace(
            cause=text,
            url=work.url,
            node_name=work.node_name,
            evidence=first.run_id,
            due_at=first.passed_at,
        )
        yield Finding(alert, hold, started_at=first.run_started_at)


def overrun_ending(alert: Alert, run: RunProgress, is_failure_pending: bool) -> tuple[str, str, datetime | None] | None:
    """Return the outcome, the words for it and when it was fixed. It lasts through the retries of a node."""
    name = f"{alert.subject} / {alert.node_name}" if alert.node_name else alert.subject
    if run.node_done_at:
        return model.RECOVERED, f"{name} finished at {format_time(run.node_done_at)}.", run.node_done_at
    if run.ended_at and run.status == "SUCCESS" and alert.node_name:
        return model.EXPIRED, f"{name} did not succeed, and its run ended at {format_time(run.ended_at)}.", None
    if run.ended_at and run.status == "SUCCESS":
        return model.RECOVERED, f"{alert.subject} finished at {format_time(run.ended_at)}.", run.ended_at
    if run.ended_at and run.native_status == CANCELLED:
        return model.RETIRED, f"{alert.subject} was cancelled at {format_time(run.ended_at)}.", None
    if run.ended_at:
        text = f"{alert.subject} has gone on to fail, at {format_time(run.ended_at)}."
        return None if is_failure_pending else (model.SUPERSEDED, text, None)
    if run.later_done_at:
        text = f"A later run of {alert.subject} succeeded at {format_time(run.later_done_at)}."
        return model.RECOVERED, text, run.later_done_at
    if not run.is_active:
        return model.EXPIRED, f"The run of {alert.subject} is no longer on record.", None
    return (model.RETIRED, f"The max_duration of {name} was raised or removed.", None) if run.is_unchanged else None


def describe_node(node: InFlight) -> str:
    noun = "task" if node.run.orchestrator == "airflow" else "step"
    return f"Its {noun} {node_label(node)} has been {_doing(node)} since {format_time(node.started_at)}."


def node_label(node: InFlight) -> str:
    return _with_item(str(node.node_name), node)


def _with_item(name: str, work: InFlight) -> str:
    return f"{name} [{work.item}]" if work.item else name


def _doing(work: InFlight) -> str:
    return "waiting" if work.is_waiting else "running"
