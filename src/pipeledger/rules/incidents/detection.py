"""Detect: from the facts and the time, the alerts that should be open now."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TypeVar

from pipeledger.model.dbt import TABLE_ERRORS
from pipeledger.model.declarations import Sla
from pipeledger.model.ids import DEFAULT
from pipeledger.model.owners import split_owners
from pipeledger.model.times import EARLIEST, format_time
from pipeledger.rules.error_summary import UNREPORTED
from pipeledger.rules.incidents import model
from pipeledger.rules.incidents.facts import FailedCheck, Failure, Faults, Lateness, UnusualWrite
from pipeledger.rules.incidents.gaps import gap_finding
from pipeledger.rules.incidents.model import Alert, AlertSubject, Finding, new_alert
from pipeledger.rules.incidents.named_partitions import naming
from pipeledger.rules.incidents.obstacles import obstacle_findings
from pipeledger.rules.incidents.outages import outage_key
from pipeledger.rules.incidents.overruns import overrun_findings
from pipeledger.rules.partitions.periods import Period
from pipeledger.rules.slas.freshness import AT_RISK, BREACHED
from pipeledger.rules.slas.wording import in_words

#: What was older than this when it was stored is history, and pages nobody. An anomaly lasts this long too.
NEWS_AGE = timedelta(days=1)
PARTITION_LIFE = timedelta(days=7)
_WAIT_FOR_RETRY = timedelta(minutes=15)
#: Airflow 3 ends a run before its task has reported the error, and the alert should give that.
WAIT_FOR_ERROR = timedelta(seconds=10)
_MAX_ERROR_LENGTH = 500
_LOST = (UNREPORTED.error_type, "ExternalFailure")
_ANOMALY_KINDS = {"volume": model.VOLUME_ANOMALY, "schema": model.SCHEMA_CHANGE}

_Fact = TypeVar("_Fact", Failure, FailedCheck)


def detect_faults(faults: Faults, now: datetime, *, hold: bool = False) -> list[Finding]:
    """Return all that is wrong but the SLAs. `hold` keeps quiet what an event that is on its way could disprove."""
    found = [*_failures(faults, now), *_checks(faults, now), *_anomalies(faults), *obstacle_findings(faults.obstacles)]
    found += overrun_findings(faults.overruns, faults.subjects, hold=hold)
    found += [gap_finding(subject, gap, hold=hold) for subject, gap in faults.gaps]
    for source, seen_at in faults.silences:
        text = (
            f"{source.name} has reported nothing since {format_time(seen_at)}. "
            "Check that its scheduler or daemon is running, and can reach the store."
        )
        alert = new_alert(source, model.SOURCE_SILENT, text)._replace(due_at=seen_at, began_at=seen_at)
        found.append(Finding(alert, hold))
    for provider, error, since in faults.providers:
        text = f"{error} It has been failing since {format_time(since)}."
        found.append(Finding(new_alert(provider, model.AUDIT_GAP, text)._replace(began_at=since)))
    return found


def detect_lateness(slas: Iterable[Lateness], subjects: Mapping[str, AlertSubject], *, hold: bool) -> Sequence[Finding]:
    """Return the breaches, risks and SLAs that cannot be judged. Grouping adds the cause of the first two."""
    found = []
    for sla in slas:
        subject, node = subjects[sla.key], f" for {sla.node}" if sla.node else ""
        due = f"its SLA ({in_words(sla.sla_label)}){node} at {format_time(sla.due_at)}."
        if sla.state == BREACHED:
            # The refresh on record is that of the pipeline, which says nothing of one node.
            text = f"{subject.name} missed {due}" + ("" if sla.node else f" {last_refresh(sla.refreshed_at)}")
            text += f" {sla.note}" if sla.note else ""
            alert = new_alert(subject, model.SLA_BREACH, text)._replace(due_at=sla.due_at)
        elif sla.state == AT_RISK:
            text = f"{subject.name} is at risk of missing {due}{_expectation(sla)}"
            alert = new_alert(subject, model.SLA_AT_RISK, text)._replace(due_at=sla.due_at, expected_at=sla.expected_at)
        elif sla.problem:
            text = f"It is not known whether {subject.name} meets its SLA ({in_words(sla.sla_label)}). {sla.problem}"
            alert = new_alert(subject, model.SLA_UNKNOWN, text)._replace(cause=sla.problem)
        else:
            continue
        found.append(Finding(alert, hold, is_waiting=hold))
    return found


def outdated_rows(facts: Iterable[_Fact], now: datetime) -> set[str]:
    """Return the rows that detection will never need again: all but the first and last of each unfixed streak."""
    rows = list(facts)
    needed = {fact.row_id for streak in _streaks(rows, now) for fact in (streak[0], streak[-1])}
    return {fact.row_id for fact in rows if fact.row_id and fact.row_id not in needed}


def last_refresh(at: datetime | None) -> str:
    return f"It was last refreshed at {format_time(at)}." if at else "It has no refresh on record."


def with_partition(name: str, partition: str | None) -> str:
    return f"{name} (partition {partition})" if partition else name


def anomaly_finding(write: UnusualWrite, subjects: Mapping[str, AlertSubject]) -> Finding:
    dataset, pipeline = subjects[write.subject_key], subjects.get(write.pipeline_key or "")
    when = format_time(write.observed_at)
    if write.kind == "volume":
        text = f"{with_partition(dataset.name, write.partition)} had an unusual volume at {when}: {write.detail}"
    else:
        text = f"{dataset.name} changed its schema at {when}. {write.detail}"
    if pipeline and write.node_name:
        text += f" It was written by {pipeline.name} / {write.node_name}."
    alert = new_alert(inheriting(dataset, pipeline, write.project), _ANOMALY_KINDS[write.kind], text)._replace(
        cause=write.detail,
        url=write.url,
        partition=write.partition,
        evidence=write.anomaly_id,
        began_at=write.observed_at,
        happened_at=write.observed_at,
    )
    return Finding(alert, not write.is_news, write.run_id, write.pipeline_key, write.node_name, write.started_at)


def possible_alerts(
    subject: AlertSubject,
    writer: AlertSubject | None,
    sla: Sla | None,
    *,
    is_asset: bool,
    is_of_dbt: bool = False,
    has_due_partitions: bool = False,
) -> list[Alert]:
    """Return a blank alert of each kind that a pipeline or a dataset can have, labelled as a real one would be."""
    kinds = [
        *((model.SLA_BREACH, model.SLA_AT_RISK) if sla else ()),
        *([model.SLA_UNKNOWN] if sla and sla.probe else ()),
    ]
    kinds += (
        [model.RUN_TOO_LONG, model.LOAD_ERROR, model.QUEUE_STUCK] if subject.type == model.PIPELINE or is_asset else []
    )
    alerts = [new_alert(subject, kind, "") for kind in kinds]
    written = inheriting(subject, writer, (writer or subject).project)
    alerts += [new_alert(written, model.PARTITION_MISSING, "")] if has_due_partitions else []
    if subject.type == model.PIPELINE:
        return [new_alert(subject, model.RUN_FAILURE, ""), *alerts]
    check = new_alert(written, model.CHECK_FAILED, "")._replace(pipeline_name=writer.name if writer else None)
    failures = [_failure_alert(subject, writer, "", is_of_dbt=is_of_dbt)] if writer and (is_asset or is_of_dbt) else []
    return [*failures, check, *alerts, *(new_alert(written, kind, "") for kind in _ANOMALY_KINDS.values())]


def _failures(faults: Faults, now: datetime) -> Iterator[Finding]:
    for streak in _streaks(faults.failures, now):
        last = streak[-1]
        subject, pipeline = faults.subjects.get(last.subject_key), faults.subjects.get(last.pipeline_key)
        if subject is None or pipeline is None or subject.is_retired or pipeline.is_retired:
            continue
        pipeline = replace(pipeline, owner=pipeline.owner or last.run_owner)
        error = _error_of(last)
        text = f"{with_partition(subject.name, last.partition)} failed at {format_time(last.failed_at)}. {error}"
        is_of_dbt = last.failure_id is not None or last.error_type in TABLE_ERRORS
        alert = _failure_alert(subject, pipeline, text, is_of_dbt=is_of_dbt)._replace(
            cause=error,
            url=last.url,
            partition=last.partition,
            evidence=last.run_id,
            began_at=streak[0].failed_at,
            happened_at=last.failed_at,
            outage_key=outage_key(subject.environment, last.error_code, last.error_type, last.error_message),
            partitions_json=naming(last.grid, [(last.period, last.part)]).as_json()
            if last.grid and last.period
            else None,
        )
        period = last.period or (Period(last.period_end, last.period_end) if last.period_end else None)
        is_waiting = _has_to_wait(streak, now) or last.run_id in faults.awaiting_tasks
        run = last.run_id, last.pipeline_key, last.node_name, last.started_at
        is_quiet, is_lost = is_waiting or _is_old(last, faults), last.error_type in _LOST
        yield Finding(alert, is_quiet, *run, is_waiting, is_lost, period=period, part=last.part)


def _checks(faults: Faults, now: datetime) -> Iterator[Finding]:
    for streak in _streaks(faults.checks, now):
        last = streak[-1]
        dataset, pipeline = faults.subjects.get(last.subject_key), faults.subjects.get(last.pipeline_key)
        if dataset is None or pipeline is None or dataset.is_retired or pipeline.is_retired:
            continue
        name, when = with_partition(dataset.name, last.partition), format_time(last.failed_at)
        error = f'The check "{last.name}" failed' + (f": {last.detail}" if last.detail else ".")
        level = "warning-level " if last.severity == "warning" else ""
        text = f'{name} failed its {level}check "{last.name}" at {when}. {last.detail or ""}'.rstrip()
        alerts = [new_alert(inheriting(dataset, pipeline, pipeline.project), model.CHECK_FAILED, text)]
        if last.severity == "warning":
            alerts[0] = alerts[0]._replace(
                is_warning=True, severity="info" if dataset.criticality == "Low" else "warning"
            )
        elif any(check.fails_run for check in streak):
            text = f"{name} failed at {when}. {error}"
            alerts.append(_failure_alert(dataset, pipeline, text, is_of_dbt=any(one.is_of_dbt for one in streak)))
        is_waiting = last.row_id in faults.awaiting_tasks
        for alert in alerts:
            yield Finding(
                alert._replace(
                    cause=error,
                    url=last.url,
                    partition=last.partition,
                    check_name=last.name,
                    pipeline_name=pipeline.name,
                    evidence=last.run_id,
                    began_at=streak[0].failed_at,
                    happened_at=last.failed_at,
                ),
                is_waiting or _is_old(last, faults),
                last.run_id,
                last.pipeline_key,
                last.node_name,
                last.started_at,
                is_waiting,
            )


def _anomalies(faults: Faults) -> Iterator[Finding]:
    writes = [one for one in faults.writes if (found := faults.subjects.get(one.subject_key)) and not found.is_retired]
    writes.sort(key=lambda write: (write.observed_at, write.anomaly_id))
    for streak in _grouped(writes, lambda write: (write.kind, write.subject_key, write.partition)):
        finding = anomaly_finding(streak[-1], faults.subjects)
        yield replace(finding, alert=finding.alert._replace(began_at=streak[0].observed_at))


def _streaks(facts: Iterable[_Fact], now: datetime) -> list[list[_Fact]]:
    """Return the failures of each thing since it was last well, oldest first."""
    unfixed = sorted((fact for fact in facts if not fact.fixed_at), key=lambda fact: (fact.failed_at, fact.run_id))
    streaks = _grouped(unfixed, lambda fact: (fact.subject_key, fact.partition, getattr(fact, "name", None)))
    return [streak for streak in streaks if not _has_lapsed(streak[-1], now)]


def _has_lapsed(last: Failure | FailedCheck, now: datetime) -> bool:
    is_past = now - last.failed_at >= PARTITION_LIFE
    if isinstance(last, FailedCheck) and not last.is_listed and (last.was_listed or (is_past and last.was_skipped)):
        return True
    return is_past and last.partition is not None


_Item = TypeVar("_Item")


def _grouped(items: Iterable[_Item], key: Callable[[_Item], Hashable]) -> list[list[_Item]]:
    groups: dict[Hashable, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _is_old(fact: Failure | FailedCheck, faults: Faults) -> bool:
    return fact.stored_at - fact.failed_at > NEWS_AGE or fact.stored_at <= (faults.upgraded_at or EARLIEST)


def _has_to_wait(streak: list[Failure], now: datetime) -> bool:
    if all(failure.will_retry for failure in streak) and now < streak[0].ended_at + _WAIT_FOR_RETRY:
        return True
    return streak[-1].lacks_error and now < streak[-1].stored_at + WAIT_FOR_ERROR


def _error_of(failure: Failure) -> str | None:
    if failure.row_id is None or failure.error_type is None:
        return failure.summary
    return f"{failure.error_type}: {failure.error_message}"[:_MAX_ERROR_LENGTH]


def _failure_alert(subject: AlertSubject, pipeline: AlertSubject, text: str, *, is_of_dbt: bool = False) -> Alert:
    if subject.key == pipeline.key:
        return new_alert(pipeline, model.RUN_FAILURE, text)
    # One task builds the models of many teams, and its owner can mend none of them.
    of_pipeline = [] if is_of_dbt and subject.owner else split_owners(pipeline.owner)
    owners = ", ".join(dict.fromkeys([*split_owners(subject.owner), *of_pipeline])) or None
    asset = replace(inheriting(subject, pipeline, pipeline.project), owner=owners, project=pipeline.project)
    return new_alert(asset, model.RUN_FAILURE, text)._replace(pipeline_name=pipeline.name)


def inheriting(dataset: AlertSubject, pipeline: AlertSubject | None, project: str) -> AlertSubject:
    """Return a dataset with its writer's project, owner, criticality and runbook where it has none of its own."""
    writer = pipeline or dataset
    return replace(
        dataset,
        project=project if dataset.project == DEFAULT else dataset.project,
        owner=dataset.owner or writer.owner,
        criticality=dataset.criticality or writer.criticality,
        runbook=dataset.runbook or writer.runbook,
    )


def _expectation(sla: Lateness) -> str:
    if sla.expected_at is None:
        return ""
    lead_in = "It is" if sla.expected_at > sla.due_at else "With a rerun now, it is"
    return f" {lead_in} expected at {format_time(sla.expected_at)}."
