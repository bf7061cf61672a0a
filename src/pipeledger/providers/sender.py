"""Hands records to one provider, on the terms that its descriptor declares."""

import re
import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pipeledger.common.batching import chunks
from pipeledger.model.errors import PipeledgerError
from pipeledger.providers.event_loop import Host, NoAnswerError
from pipeledger.providers.loading import Loaded
from pipeledger.providers.protocol import EVENTS, Capability, ProviderContext, RecordRejectedError
from pipeledger.providers.records import Record, record_from
from pipeledger.store.queues.provider_outbox import OutboxEntry, Progress

_FIRST_RETRY_SECONDS = 0.1
_LONGEST_RETRY_SECONDS = 2.0
#: How long a call may still take once the process is closing.
_CLOSING_SECONDS = 1.0
_LINK = re.compile(r"https?://[^\s<>\"]{1,2000}")


@dataclass
class Outcome:
    """What became of some entries. Those that `progress` does not name are still waiting."""

    progress: Progress = field(default_factory=Progress)
    #: Why the provider failed, if it did.
    failure: str | None = None
    #: Why records can never be delivered.
    refusals: set[str] = field(default_factory=set)


class _CallError(Exception):
    def __init__(self, reason: str, *, is_outage: bool) -> None:
        super().__init__(reason)
        #: No other record would fare better.
        self.is_outage = is_outage
        self.record: Record | None = None


class Sender:
    def __init__(
        self, loaded: Loaded, context: ProviderContext, closing: threading.Event, heartbeat: Callable[[], None]
    ) -> None:
        """`heartbeat` is called often, however long the provider takes."""
        self.delivery = loaded.descriptor.delivery
        #: When the call that is under way began, on the monotonic clock.
        self.calling_since: float | None = None
        self._provider, self._capabilities = loaded.provider, loaded.descriptor.capabilities
        self._context = context
        self._closing, self._heartbeat = closing, heartbeat
        self._host = Host(repr(context))
        self._has_started = False
        self._is_failing = False

    def send(self, entries: Sequence[OutboxEntry]) -> Outcome:
        outcome = Outcome()
        records = [record for entry in entries if (record := self._admit(entry, outcome))]
        is_down = False
        for batch in chunks(records, self.delivery.batch_size):
            pending = {record.record_id: record for record in batch}
            while pending and not is_down and not self._closing.is_set():
                try:
                    self._send_with_retries(pending, outcome)
                except _CallError as error:
                    outcome.failure = str(error)
                    if self.delivery.offline_buffering or self._closing.is_set():
                        return outcome
                    is_down = error.is_outage
                    for record in [error.record] if error.record else list(pending.values()):
                        outcome.progress.dropped.append(pending.pop(record.record_id).record_id)
            if is_down:
                outcome.progress.dropped += pending
        return outcome

    def close(self) -> str | None:
        """Return why the provider failed to close, if it did."""
        try:
            if self._has_started:
                self._call(self._provider.close)
        except (_CallError, RecordRejectedError) as error:
            return str(error)
        finally:
            self._host.close()
        return None

    def _admit(self, entry: OutboxEntry, outcome: Outcome) -> Record | None:
        needs = {"log": Capability.LOGS, "metric": Capability.METRICS}.get(entry.kind, EVENTS)
        if not needs & self._capabilities:
            outcome.progress.unwanted.append(entry.record_id)
            return None
        try:
            record = record_from(**vars(entry), with_lineage=Capability.LINEAGE in self._capabilities)
        except Exception as error:
            self._refuse(entry.record_id, f"It cannot be read ({type(error).__name__}).", outcome)
            return None
        limit = self.delivery.max_record_bytes
        if limit and len(record.to_json()) > limit:
            self._refuse(entry.record_id, f"It is over the provider's limit of {limit:,} bytes.", outcome)
            return None
        return record

    def _send_with_retries(self, pending: dict[str, Record], outcome: Outcome) -> None:
        # While it keeps failing, one try for each batch is enough.
        retries = 0 if self._is_failing else self.delivery.retries
        for retry in range(retries + 1):
            try:
                self._try(list(pending.values()), pending, outcome)
            except _CallError:
                pause = min(_FIRST_RETRY_SECONDS * 2**retry, _LONGEST_RETRY_SECONDS)
                if retry == retries or not pending or self._closing.wait(pause):
                    self._is_failing = True
                    raise
            else:
                self._is_failing = False
                return

    def _try(self, batch: Sequence[Record], pending: dict[str, Record], outcome: Outcome) -> None:
        """Emit and flush. A record leaves `pending` once its fate is known."""
        self._start()
        taken: list[Record] = []
        failure = None
        for record in batch:
            if self._closing.is_set():
                break
            try:
                self._emit(record, outcome)
                taken.append(record)
            except RecordRejectedError as error:
                self._refuse(pending.pop(record.record_id).record_id, str(error), outcome)
            except _CallError as error:
                failure, error.record = error, record
                break
        if taken:
            self._flush(taken, pending, outcome)
        if failure:
            raise failure

    def _flush(self, taken: Sequence[Record], pending: dict[str, Record], outcome: Outcome) -> None:
        def confirm() -> None:
            outcome.progress.delivered += [pending.pop(record.record_id).record_id for record in taken]

        if self.delivery.flush_guarantee != "on_flush":
            confirm()
            with suppress(RecordRejectedError):
                self._call(self._provider.flush)
            return
        try:
            self._call(self._provider.flush)
        except RecordRejectedError as error:
            if len(taken) == 1:
                self._refuse(pending.pop(taken[0].record_id).record_id, str(error), outcome)
                return
            # Halve the batch, until the record that the backend refuses stands alone.
            self._try(taken[: len(taken) // 2], pending, outcome)
            self._try(taken[len(taken) // 2 :], pending, outcome)
        else:
            confirm()

    def _start(self) -> None:
        if not self._has_started:
            try:
                self._call(partial(self._provider.start, self._context))
            except (_CallError, RecordRejectedError) as error:
                raise _CallError(str(error), is_outage=True) from None
            self._has_started = True

    def _emit(self, record: Record, outcome: Outcome) -> None:
        method = {"log": "emit_log", "metric": "emit_metric"}.get(record.kind, "emit_event")
        link = self._call(partial(getattr(self._provider, method), record))
        if isinstance(link, str) and _LINK.fullmatch(link):
            outcome.progress.links[record.run.run_id] = link

    def _refuse(self, record_id: str, reason: str, outcome: Outcome) -> None:
        progress = outcome.progress
        (progress.set_aside if self.delivery.mode == "durable" else progress.dropped).append(record_id)
        outcome.refusals.add(reason)

    def _call(self, method: Callable[[], Awaitable[Any]]) -> Any:
        def keep_waiting(seconds: float) -> bool:
            self._heartbeat()
            is_closing = self._closing.is_set() and seconds > _CLOSING_SECONDS
            return seconds < self.delivery.timeout_seconds and not is_closing

        self._heartbeat()
        self.calling_since = time.monotonic()
        try:
            return self._host.call(method, keep_waiting)
        except RecordRejectedError:
            raise
        except NoAnswerError:
            raise _CallError("It did not answer in time.", is_outage=True) from None
        except Exception as error:
            raise _CallError(_reason(error), is_outage=False) from None
        finally:
            self.calling_since = None


def _reason(error: Exception) -> str:
    try:
        # An object's address would make each message a new one.
        text = re.sub(r" at 0x[0-9a-f]+", "", str(error))
    except Exception:
        text = ""
    return text if isinstance(error, PipeledgerError) else f"{type(error).__name__}: {text}"
