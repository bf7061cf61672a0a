"""Prepares an event for storage: fills in its project, redacts it and truncates it. Idempotent."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, is_dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from operator import is_
from typing import Any, TypeVar

from pipeledger.model.cutting import cut, cut_error, worth_redacting
from pipeledger.model.datasets import dataset_label, parse_dataset
from pipeledger.model.events import Event, LineageReported, Scalar, pipeline_of
from pipeledger.model.failures import OUTPUT_HEADING, output_tail
from pipeledger.model.field_roles import Role, layout_of
from pipeledger.model.ids import UNSET, DatasetId, PipelineId, RunKey, SourceId, stable_id
from pipeledger.model.redaction import MASK, Redactor, environment, is_secret_name, split_digest, storable
from pipeledger.model.terminal import plain_text
from pipeledger.model.times import as_utc

MESSAGE_LIMIT = 1_000
STACK_TRACE_LIMIT = 2_000
SUMMARY_LIMIT = 500
# Redaction reads this much of a text: far past any cut, yet quick for a message of any size.
_READ_LIMIT = 20_000
_CACHED_NAMES = 8_192
_MAX_CUTS = 4
_SCOPE = Role.SCOPE

_Record = TypeVar("_Record")
_Redact = Callable[[str], str]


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


class Preparer:
    def __init__(self, scope: Scope, redactor: Redactor, prose_limit: int = MESSAGE_LIMIT) -> None:
        self._scope = scope
        self._redactor = redactor
        self._environment = environment()
        self._last_run: tuple[RunKey, RunKey] | tuple[()] = ()
        self.name = lru_cache(_CACHED_NAMES)(partial(_with_digest, redactor.name))
        self._key = lru_cache(_CACHED_NAMES)(self._identity)
        self._address = lru_cache(_CACHED_NAMES)(self._redact_address)
        self._redact: dict[Role, _Redact] = {
            Role.NAME: self.name,
            Role.IDENTIFIER: lru_cache(_CACHED_NAMES)(partial(_with_digest, redactor.identifier)),
            Role.KEYWORD: _keyword,
            Role.SCOPE: _keyword,
            Role.OWNERS: self._owners,
            Role.ADDRESS: self._address,
            Role.REFERENCE: self._reference,
            Role.PROSE: partial(self.text, limit=prose_limit),
            Role.SUMMARY: partial(self.text, limit=SUMMARY_LIMIT),
            Role.TRACE: self._trace,
            Role.CODE: redactor.text,
            Role.NAMED_VALUES: self.name,
        }

    def prepare(self, events: Iterable[Event]) -> list[Event]:
        if (current := environment()) is not self._environment:
            self._environment = current
            for cached in (self.name, self._key, self._address):
                cached.cache_clear()
        if self._scope.ignore or self._scope.only:
            events = filter(self._is_recorded, events)
        return [self._record(event) for event in events]

    def declared(self, record: _Record) -> _Record:
        """Redact a part of the config, so that its names equal those of prepared events."""
        prepared: _Record = self._record(record)
        return prepared

    def run_key(self, run: RunKey) -> RunKey:
        # A run's events come together, and most often share one key.
        last = self._last_run
        if not last or run is not last[0]:
            last = self._last_run = run, self._key(run)
        return last[1]

    def text(self, text: str, limit: int = MESSAGE_LIMIT) -> str:
        # First, since a code inside a secret would hide it.
        text = plain_text(text)
        if limit > MESSAGE_LIMIT:
            return self._redact_and_cut(text[: max(limit, _READ_LIMIT)], partial(cut, limit=limit))
        if OUTPUT_HEADING in text:
            return self._error_with_output(text, limit)
        return self._redact_and_cut(worth_redacting(text, _READ_LIMIT), partial(cut_error, limit=limit))

    def _is_recorded(self, event: Event) -> bool:
        if isinstance(event, LineageReported):
            return self._scope.records(event.likely_pipeline)
        pipeline = pipeline_of(event)
        return pipeline is None or self._scope.records(pipeline.name)

    def _record(self, record: Any) -> Any:
        read, rebuild, fields = layout_of(record.__class__)
        values, changed, redact = read(record), None, self._redact
        prepared: object
        for value, (index, name, role, default) in zip(values, fields):  # noqa: B905
            if value is default and role is not _SCOPE:
                continue
            kind = type(value)
            if kind is str:
                prepared = redact[role](value) if value or role is not _SCOPE else self._scoped(record, name)
                if prepared == value:
                    continue
            elif kind is int or (kind is datetime and value.tzinfo is UTC):
                continue
            else:
                prepared = self.run_key(value) if kind is RunKey else self._value(value, role)
                if prepared is value:
                    continue
            changed = changed or list(values)
            changed[index] = prepared
        return record if changed is None else rebuild(changed)

    def _identity(self, key: Any) -> Any:
        if type(key) is DatasetId and key.namespace.startswith(("http://", "https://")):
            # Only its host shows that a path is a webhook's.
            origin = f"https://{key.namespace.partition('://')[2].rpartition('@')[2]}/"
            key = DatasetId(key.namespace, _with_digest(partial(self._path, origin), key.name))
        return self._record(key)

    def _path(self, origin: str, path: str) -> str:
        url = self._redactor.name(origin + path)
        return url.removeprefix(origin) if url.startswith(origin) else path

    def _value(self, value: Any, role: Role) -> Any:
        """Return the same object if there is nothing to change."""
        kind = type(value)
        if kind is DatasetId or kind is PipelineId:
            return self._key(value)
        if isinstance(value, str):
            return value if (prepared := self._redact[role](value)) == value else prepared
        if kind is tuple or isinstance(value, list):
            if role is Role.NAMED_VALUES:
                return tuple([(self.name(name), self._named_value(name, item)) for name, item in value])
            redact = self._redact[role]
            items = tuple([redact(item) if type(item) is str else self._value(item, role) for item in value])
            return value if all(map(is_, items, value)) else items
        if isinstance(value, datetime):
            return as_utc(value)
        if isinstance(value, tuple) or is_dataclass(value):
            return self._record(value)
        return value

    def _scoped(self, record: Any, field: str) -> str:
        return self._scope.source_of(record.orchestrator) if field == "source" else str(getattr(self._scope, field))

    def _named_value(self, name: str, value: Scalar) -> Scalar:
        if not isinstance(value, str):
            return value
        return MASK if is_secret_name(name) else self.text(value)

    def _owners(self, owners: str) -> str:
        # One by one, since routes match them so.
        if self.name(owners) == owners:
            return owners
        return self.name(", ".join(self.name(owner.strip()) for owner in owners.split(",")))

    def _redact_address(self, address: str) -> str:
        # A digest would become part of a URL's path.
        return self._redactor.name(address) if "://" in address else self.name(address)

    def _reference(self, address: str) -> str:
        if (redacted := self._address(address)) == address and MASK not in address:
            return address
        dataset = self._key(parse_dataset(address)) if "://" in address else None
        return dataset_label(dataset) if dataset and split_digest(dataset.name)[1] else redacted

    def _error_with_output(self, text: str, limit: int) -> str:
        for _ in range(_MAX_CUTS):
            # Apart, so that an open quote in the message cannot hide the output.
            message, heading, output = text.partition(OUTPUT_HEADING)
            parts = map(self._redactor.text, (message[:_READ_LIMIT], output_tail(output)))
            if (text := cut_error(redacted := heading.join(parts), limit)) == redacted:
                break
        return text

    def _trace(self, trace: str) -> str:
        trace = plain_text(trace)
        if len(trace) > 2 * _READ_LIMIT:
            trace = f"{trace[:_READ_LIMIT]}\n{trace[-_READ_LIMIT:]}"
        return self._redact_and_cut(trace, lambda text: text[-STACK_TRACE_LIMIT:])

    def _redact_and_cut(self, text: str, shorten: _Redact) -> str:
        # What a cut leaves of a word can read as a secret, which preparing it again would then mask.
        for _ in range(_MAX_CUTS):
            redacted = self._redactor.text(text)
            if (text := shorten(redacted)) == redacted:
                break
        return text


def _with_digest(redact: _Redact, name: str) -> str:
    """Redact a name. The digest keeps apart two names that differ only in what was hidden."""
    body, digest = split_digest(name)
    redacted = redact(body)
    if redacted == body:
        return name
    return redacted + (digest or (f"~{stable_id(name)[:8]}" if redacted != storable(body) else ""))


_keyword = lru_cache(_CACHED_NAMES)(partial(_with_digest, Redactor().identifier))
