"""Sends each of a provider's signals apart, so that one that fails neither holds up nor repeats the others."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from pipeledger.providers.loading import LoadedProvider
from pipeledger.providers.protocol import ObservabilityProvider, ProviderContext
from pipeledger.providers.sender import Sender, SendResult
from pipeledger.store.queues.provider_outbox import DeliveryOutcome, OutboxEntry, SignalProgress, Throttle


class HasSignals(ABC):
    """A provider that sends one record to several endpoints, such as a span, a metric and a log line."""

    @abstractmethod
    def by_signal(self) -> Mapping[str, ObservabilityProvider]:
        """Return a provider for each signal that is sent."""

    @abstractmethod
    def signals_of(self, kind: str, supersedes: bool) -> set[str]:
        """Return the signals that such a record can be part of."""


class SignalSender:
    """A `Sender` for each signal. An entry leaves the outbox once all of its signals have taken or refused it."""

    def __init__(
        self, loaded: LoadedProvider, context: ProviderContext, closing: threading.Event, heartbeat: Callable[[], None]
    ) -> None:
        assert isinstance(loaded.provider, HasSignals)
        self.delivery = loaded.descriptor.delivery
        #: The signals that have failed, and are not tried again until this is cleared.
        self.paused: set[str] = set()
        self._signals_of = loaded.provider.signals_of
        self._senders = {
            signal: Sender(replace(loaded, provider=provider), context, closing, heartbeat, signal)
            for signal, provider in loaded.provider.by_signal().items()
        }

    @property
    def calling_since(self) -> float | None:
        return next(filter(None, (sender.calling_since for sender in self._senders.values())), None)

    @property
    def is_partly_up(self) -> bool:
        return 0 < len(self.paused) < len(self._senders)

    def send(self, entries: Sequence[OutboxEntry], throttles: Mapping[str, Throttle]) -> SendResult:
        result, failures = SendResult(), []
        waiting = {entry.record_id: self._waiting(entry) for entry in entries}
        refused = {entry.record_id: set(entry.progress.refused if entry.progress else ()) for entry in entries}
        for signal, sender in self._senders.items():
            if signal in self.paused:
                continue
            part = sender.send([entry for entry in entries if signal in waiting[entry.record_id]], throttles)
            for record_id in (*part.progress.dropped, *part.progress.set_aside):
                refused[record_id].add(signal)
            for record_id in (*part.progress.dropped, *part.progress.set_aside, *part.progress.delivered):
                waiting[record_id].remove(signal)
            if part.failure:
                self.paused.add(signal)
                failures.append(part.failure)
            result.progress.links |= part.progress.links
            result.progress.throttles |= part.progress.throttles
            result.rejections |= part.rejections
            result.losses |= part.losses
            result.is_timeout |= part.is_timeout
        for entry in entries:
            self._settle(entry, waiting[entry.record_id], refused[entry.record_id], result.progress)
        result.failure = " ".join(dict.fromkeys(failures)) or None
        result.progress.is_still_failing = bool(self.paused)
        return result

    def close(self) -> str | None:
        return next(filter(None, [sender.close() for sender in self._senders.values()]), None)

    def _wanted(self, entry: OutboxEntry) -> set[str]:
        return self._signals_of(entry.kind, entry.supersedes) & self._senders.keys()

    def _waiting(self, entry: OutboxEntry) -> set[str]:
        return self._wanted(entry) & entry.progress.waiting if entry.progress else self._wanted(entry)

    def _settle(self, entry: OutboxEntry, waiting: set[str], refused: set[str], outcome: DeliveryOutcome) -> None:
        wanted, record_id = self._wanted(entry), entry.record_id
        if waiting:
            if (progress := SignalProgress(frozenset(waiting), frozenset(refused))) != entry.progress:
                outcome.unfinished[record_id] = progress
        elif refused and self.delivery.mode == "durable":
            # If it is offered again, it goes only to the signals that refused it.
            outcome.unfinished[record_id] = SignalProgress(frozenset(refused))
            outcome.set_aside.append(record_id)
        elif wanted - refused:
            outcome.delivered.append(record_id)
        else:
            (outcome.dropped if wanted else outcome.unwanted).append(record_id)
