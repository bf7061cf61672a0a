"""Sends records to one provider, with the batching, retries and timeouts that its descriptor declares."""

import re
import threading
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from typing import Any

from pipeledger.common.batching import chunks
from pipeledger.model.errors import PipeledgerError
from pipeledger.model.times import utc_now
from pipeledger.providers.errors import BatchRejectedError, PartlyAcceptedError, ThrottledError
from pipeledger.providers.event_loop import CallTimeoutError, ProviderLoop
from pipeledger.providers.loading import LoadedProvider
from pipeledger.providers.protocol import EVENTS, Capability, ProviderContext, RecordRejectedError
from pipeledger.providers.records import Record, record_from
from pipeledger.store.queues.provider_outbox import DeliveryOutcome, OutboxEntry, Throttle

_FIRST_RETRY_SECONDS = 0.1
_MAX_RETRY_SECONDS = 2.0
#: How long a call may still take once the process is closing.
_CLOSING_SECONDS = 1.0
_MAX_THROTTLE = timedelta(hours=1)
_RECORD_FIELDS = ("record_id", "is_correction", "supersedes", "recorded_at")
_LINK = re.compile(r"https?://[^\s<>\"]{1,2000}")


@dataclass
class SendResult:
    """The result of sending a page of outbox entries. Those that `progress` does not name are still waiting."""

    progress: DeliveryOutcome = field(default_factory=DeliveryOutcome)
    #: Why the provider failed, if it did.
    failure: str | None = None
    is_timeout: bool = False
    #: Why records can never be delivered.
    rejections: set[str] = field(default_factory=set)
    #: Why the backend kept only part of a batch that counts as delivered.
    losses: set[str] = field(default_factory=set)


class _CallError(Exception):
    def __init__(
        self, reason: str, *, is_outage: bool = False, is_timeout: bool = False, wait: timedelta = timedelta()
    ) -> None:
        super().__init__(reason)
        #: The backend is down, so any other record would fail too.
        self.is_outage = is_outage
        self.is_timeout = is_timeout
        #: How long the backend asked to be left alone.
        self.wait = wait
        self.record: Record | None = None


class Sender:
    #: As for `SignalSender`. This provider fails as a whole.
    is_partly_up = False

    def __init__(
        self,
        loaded: LoadedProvider,
        context: ProviderContext,
        closing: threading.Event,
        heartbeat: Callable[[], None],
        signal: str = "",
    ) -> None:
        """Wrap a loaded provider. `heartbeat` is called often, however long the provider takes."""
        self.delivery = loaded.descriptor.delivery
        #: When the call that is under way began, on the monotonic clock.
        self.calling_since: float | None = None
        self.paused: set[str] = set()
        self._provider, self._capabilities = loaded.provider, loaded.descriptor.capabilities
        self._context, self._signal = context, signal
        self._closing, self._heartbeat = closing, heartbeat
        self._loop = ProviderLoop(f"{context!r} {signal}")
        self._has_started = False
        self._is_failing = False

    def send(self, entries: Sequence[OutboxEntry], throttles: Mapping[str, Throttle]) -> SendResult:
        throttle = throttles.get(self._signal)
        # One that ends later than any can was stored by a wrong clock.
        if entries and throttle and timedelta() < throttle.until - utc_now() <= _MAX_THROTTLE:
            return SendResult(failure=throttle.reason)
        result = SendResult()
        records = [record for entry in entries if (record := self._record_to_send(entry, result))]
        is_down = False
        for batch in chunks(records, self.delivery.batch_size):
            pending = {record.record_id: record for record in batch}
            while pending and not is_down and not self._closing.is_set():
                try:
                    self._send_with_retries(pending, result)
                except _CallError as error:
                    result.failure, result.is_timeout = str(error), error.is_timeout
                    if error.wait:
                        result.progress.throttles[self._signal] = Throttle(utc_now() + error.wait, str(error))
                    if self.delivery.offline_buffering or self._closing.is_set():
                        return result
                    is_down = error.is_outage
                    for record in [error.record] if error.record else list(pending.values()):
                        result.progress.dropped.append(pending.pop(record.record_id).record_id)
            if is_down:
                result.progress.dropped += pending
        return result

    def close(self) -> str | None:
        """Close the provider. Return the reason if that fails."""
        try:
            if self._has_started:
                self._call(self._provider.close)
        except (_CallError, RecordRejectedError) as error:
            return str(error)
        finally:
            self._loop.close()
        return None

    def _record_to_send(self, entry: OutboxEntry, result: SendResult) -> Record | None:
        needs = {"log": Capability.LOGS, "metric": Capability.METRICS}.get(entry.kind, EVENTS)
        if not needs & self._capabilities:
            result.progress.unwanted.append(entry.record_id)
            return None
        try:
            shared = {name: getattr(entry, name) for name in _RECORD_FIELDS}
            with_lineage = Capability.LINEAGE in self._capabilities
            record = record_from(entry.kind, entry.fact_json, with_lineage=with_lineage, **shared)
        except Exception as error:
            self._reject(entry.record_id, f"It cannot be read ({type(error).__name__}).", result)
            return None
        limit = self.delivery.max_record_bytes
        if limit and len(record.to_json()) > limit:
            self._reject(entry.record_id, f"It is over the provider's limit of {limit:,} bytes.", result)
            return None
        return record

    def _send_with_retries(self, pending: dict[str, Record], result: SendResult) -> None:
        # While it keeps failing, one try for each batch is enough.
        retries = 0 if self._is_failing else self.delivery.retries
        for retry in range(retries + 1):
            try:
                self._send_batch(list(pending.values()), pending, result)
            except _CallError as error:
                pause = max(min(_FIRST_RETRY_SECONDS * 2**retry, _MAX_RETRY_SECONDS), error.wait.total_seconds())
                if retry == retries or not pending or pause > _MAX_RETRY_SECONDS or self._closing.wait(pause):
                    self._is_failing = True
                    raise
            else:
                self._is_failing = False
                return

    def _send_batch(self, batch: Sequence[Record], pending: dict[str, Record], result: SendResult) -> None:
        """Emit and flush. A record leaves `pending` once it is delivered or rejected."""
        self._start()
        emitted: list[Record] = []
        failure = None
        for record in batch:
            if self._closing.is_set():
                break
            try:
                self._emit(record, result)
                emitted.append(record)
            except RecordRejectedError as error:
                self._reject(pending.pop(record.record_id).record_id, str(error), result)
            except _CallError as error:
                failure, error.record = error, record
                break
        if emitted:
            self._flush(emitted, pending, result)
        if failure:
            raise failure

    def _flush(self, emitted: Sequence[Record], pending: dict[str, Record], result: SendResult) -> None:
        def confirm() -> None:
            result.progress.delivered += [pending.pop(record.record_id).record_id for record in emitted]

        if self.delivery.flush_guarantee != "on_flush":
            confirm()
            with suppress(RecordRejectedError):
                self._call(self._provider.flush)
            return
        try:
            self._call(self._provider.flush)
        except PartlyAcceptedError as error:
            confirm()
            result.losses.add(str(error))
        except RecordRejectedError as error:
            if len(emitted) == 1 or isinstance(error, BatchRejectedError):
                for record in emitted:
                    self._reject(pending.pop(record.record_id).record_id, str(error), result)
                return
            # Halve the batch, until the record that the backend rejects is isolated.
            self._send_batch(emitted[: len(emitted) // 2], pending, result)
            self._send_batch(emitted[len(emitted) // 2 :], pending, result)
        else:
            confirm()

    def _start(self) -> None:
        if not self._has_started:
            try:
                self._call(partial(self._provider.start, self._context))
            except (_CallError, RecordRejectedError) as error:
                is_timeout = isinstance(error, _CallError) and error.is_timeout
                raise _CallError(str(error), is_outage=True, is_timeout=is_timeout) from None
            self._has_started = True

    def _emit(self, record: Record, result: SendResult) -> None:
        method = {"log": "emit_log", "metric": "emit_metric"}.get(record.kind, "emit_event")
        link = self._call(partial(getattr(self._provider, method), record))
        if isinstance(link, str) and _LINK.fullmatch(link):
            result.progress.links[record.run.run_id] = link

    def _reject(self, record_id: str, reason: str, result: SendResult) -> None:
        progress = result.progress
        (progress.set_aside if self.delivery.mode == "durable" else progress.dropped).append(record_id)
        result.rejections.add(reason)

    def _call(self, method: Callable[[], Awaitable[Any]]) -> Any:
        def keep_waiting(seconds: float) -> bool:
            self._heartbeat()
            is_closing = self._closing.is_set() and seconds > _CLOSING_SECONDS
            return seconds < self.delivery.timeout_seconds and not is_closing

        self._heartbeat()
        self.calling_since = time.monotonic()
        try:
            return self._loop.call(method, keep_waiting)
        except RecordRejectedError:
            raise
        except CallTimeoutError:
            raise _CallError("It did not answer in time.", is_outage=True, is_timeout=True) from None
        except ThrottledError as error:
            raise _CallError(str(error), is_outage=True, wait=min(error.wait, _MAX_THROTTLE)) from None
        except Exception as error:
            raise _CallError(_reason(error)) from None
        finally:
            self.calling_since = None


def _reason(error: Exception) -> str:
    try:
        # An object's address would make each message a new one.
        text = re.sub(r" at 0x[0-9a-f]+", "", str(error))
    except Exception:
        text = ""
    return text if isinstance(error, PipeledgerError) else f"{type(error).__name__}: {text}"
