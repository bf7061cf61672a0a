"""Prepares an event for storage: fills in its project, redacts it and truncates it. Idempotent."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, is_dataclass, replace
from datetime import datetime
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from typing import Any

from pipeledger.model.declarations import Declaration
from pipeledger.model.events import (
    CheckResult,
    Detail,
    Event,
    Failure,
    LineageReported,
    LogLine,
    OwnError,
    Scalar,
    pipeline_of,
)
from pipeledger.model.ids import UNSET, DatasetId, PipelineId, RunKey, SourceId, stable_id
from pipeledger.model.redaction import MASK, Redactor, is_secret_name
from pipeledger.model.times import as_utc

MESSAGE_LIMIT = 1_000
STACK_TRACE_LIMIT = 2_000
SUMMARY_LIMIT = 500
# Redaction reads this much of a text: far past any cut, yet quick for a message of any size.
_READ_LIMIT = 100_000
# Words that pipeledger chose itself, which a user's pattern must not rewrite.
_VOCABULARY = {
    "component", "kind", "native_status", "orchestrator", "presence", "reporter", "role", "run_type", "state",
    "status",
}  # fmt: skip
_SCOPED = ("project", "environment", "source")


@dataclass(frozen=True)
class Scope:
    """The project, environment and source of events, and which pipelines to record."""

    project: str = UNSET
    environment: str = UNSET
    #: None names each source after its orchestrator.
    source: str | None = UNSET
    ignore: tuple[str, ...] = ()
    only: tuple[str, ...] = ()

    @property
    def project_id(self) -> tuple[str, str]:
        return self.project, self.environment

    def source_of(self, orchestrator: str) -> str:
        return orchestrator if self.source is None else self.source

    def source_id(self, orchestrator: str) -> SourceId:
        return SourceId(self.project, self.environment, self.source_of(orchestrator))

    def records(self, pipeline_name: str) -> bool:
        if not (self.ignore or self.only):
            return True

        def matches(patterns: tuple[str, ...]) -> bool:
            return any(fnmatchcase(pipeline_name, pattern) for pattern in patterns)

        return not matches(self.ignore) and (not self.only or matches(self.only))


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


@cache
def _fields_of(kind: Any) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the fields that the scope fills in, and those that may hold a user's text."""
    names = [name for name in kind.__dataclass_fields__ if name not in _VOCABULARY]
    return tuple(name for name in names if name in _SCOPED), tuple(name for name in names if name not in _SCOPED)


class Preparer:
    def __init__(self, scope: Scope, redactor: Redactor) -> None:
        self._scope = scope
        self._redactor = redactor
        self._name = lru_cache(maxsize=4_096)(self._redact_name)
        self._key = lru_cache(maxsize=1_024)(self._record)
        self._by_type: dict[type, Callable[[Any], Any]] = {
            str: self._name,
            datetime: as_utc,
            Failure: self._failure,
            Detail: self._detail,
            LogLine: self._log_line,
            CheckResult: self._check,
            Declaration: self._declaration,
            RunKey: self._key,
            PipelineId: self._key,
            DatasetId: self._key,
        }

    def prepare(self, events: Iterable[Event]) -> list[Event]:
        prepared = []
        for event in events:
            pipeline = pipeline_of(event)
            if pipeline and not self._scope.records(pipeline.name):
                continue
            if isinstance(event, LineageReported) and not self._scope.records(event.likely_pipeline):
                continue
            if isinstance(event, OwnError):
                event = replace(event, message=self.text(event.message, SUMMARY_LIMIT))
            prepared.append(self._record(event))
        return prepared

    def run_key(self, run: RunKey) -> RunKey:
        prepared: RunKey = self._key(run)
        return prepared

    def text(self, text: str, limit: int = MESSAGE_LIMIT) -> str:
        return cut(self._redactor.text(text[:_READ_LIMIT]), limit)

    def _value(self, value: Any) -> Any:
        if prepare := self._by_type.get(type(value)):
            return prepare(value)
        if isinstance(value, int):
            return value
        # Walking every field means that one added later is redacted too.
        if isinstance(value, str):
            return self._name(value)
        if isinstance(value, datetime):
            return as_utc(value)
        if isinstance(value, tuple):
            return tuple(map(self._value, value))
        if is_dataclass(value):
            return self._record(value)
        return value

    def _record(self, record: Any) -> Any:
        scoped, free = _fields_of(record.__class__)
        changes = {}
        for name in scoped:
            if not getattr(record, name):
                is_source = name == "source"
                changes[name] = self._scope.source_of(record.orchestrator) if is_source else getattr(self._scope, name)
        for name in free:
            value = getattr(record, name)
            if value is not None and (prepared := self._by_type.get(type(value), self._value)(value)) is not value:
                changes[name] = prepared
        if not changes:
            return record
        return type(record)(**{name: getattr(record, name) for name in record.__dataclass_fields__} | changes)

    def _redact_name(self, name: str) -> str:
        redacted = self._redactor.name(name)
        # The digest keeps apart two names that differ only in what was hidden.
        return f"{redacted}~{stable_id(name)[:8]}" if redacted.count(MASK) > name.count(MASK) else redacted

    def _failure(self, failure: Failure) -> Failure:
        trace = failure.stack_trace
        if trace is not None and len(trace) > 2 * _READ_LIMIT:
            trace = f"{trace[:_READ_LIMIT]}\n{trace[-_READ_LIMIT:]}"
        return Failure(
            self.text(failure.error_type),
            self.text(failure.message),
            failure.code,
            trace and self._redactor.text(trace)[-STACK_TRACE_LIMIT:],
        )

    def _detail(self, detail: Detail) -> Detail:
        if not detail:
            return detail
        prepared: Detail = self._record(replace(detail, metrics=()))
        return replace(prepared, metrics=self._named_values(detail.metrics))

    def _check(self, result: CheckResult) -> CheckResult:
        return result._replace(
            dataset=self._key(result.dataset),
            name=self._name(result.name),
            detail=result.detail and self.text(result.detail),
            partition=self._value(result.partition),
            at=self._value(result.at),
        )

    def _log_line(self, line: LogLine) -> LogLine:
        message, values = self.text(line.message), self._named_values(line.fields)
        return replace(line, at=as_utc(line.at), message=message, fields=values)

    def _named_values(self, pairs: Iterable[tuple[str, Scalar]]) -> tuple[tuple[str, Scalar], ...]:
        return tuple((self._name(name), self._metric(name, value)) for name, value in pairs)

    def _metric(self, name: str, value: Scalar) -> Scalar:
        if not isinstance(value, str):
            return value
        return MASK if is_secret_name(name) else self.text(value)

    def _declaration(self, declaration: Declaration) -> Declaration:
        description = declaration.description and self.text(declaration.description)
        return replace(declaration, description=description, runbook=self._value(declaration.runbook))
