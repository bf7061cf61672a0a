"""The thread that moves one provider's records from the outbox to the provider."""

import threading
import time
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from random import uniform
from uuid import uuid4

from sqlalchemy.engine import Connection

from pipeledger.config.providers import ProviderEntry
from pipeledger.config.urls import store_id
from pipeledger.model.errors import ConfigError, StoreUnavailableError
from pipeledger.model.events import OwnError
from pipeledger.model.times import utc_now
from pipeledger.providers.forks import delaying_forks
from pipeledger.providers.loading import configured_entries, hide_options, load
from pipeledger.providers.protocol import ProviderContext
from pipeledger.providers.sender import Sender, SendResult
from pipeledger.providers.signals import HasSignals, SignalSender
from pipeledger.providers.stores import BackgroundStore
from pipeledger.recorder.never_raises import never_raises
from pipeledger.recorder.recorder import Recorder, logger
from pipeledger.store.projects import load_projects
from pipeledger.store.queues import provider_outbox as outbox
from pipeledger.store.runs.failures import save_own_errors

#: After a reader is killed, another takes over within this time.
LEASE = timedelta(seconds=10)
_LEASE_POLL_SECONDS = 0.5
_PAGE_SIZE = 200
_FIRST_PAUSE_SECONDS = 1.0
_MAX_PAUSE_SECONDS = 60.0


class Worker:
    def __init__(self, provider_name: str, recorder: Recorder) -> None:
        settings = recorder.settings
        self._recorder, self._component = recorder, f"provider:{provider_name}"
        self._subscriber = outbox.Subscriber(settings.scope.project, settings.scope.environment, provider_name)
        self._store = BackgroundStore(settings.store_url, settings.file.schema, "existing")
        self._entry: ProviderEntry | None = None
        self._sender: Sender | SignalSender | None = None
        #: For the conformance suite, which fails a provider whose calls hang.
        self.has_timed_out = False
        #: The last result, until it is saved in the store.
        self._result = SendResult()
        self._token, self._renewed_at = str(uuid4()), 0.0
        self._locked_out_since: float | None = None
        self._logged: set[str] = set()

        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._passes_requested = self._passes_done = 0
        self._retry_at: float | None = None
        self._is_urgent = False
        self._thread = threading.Thread(target=self._run, name="pipeledger-dispatch", daemon=True)
        self._thread.start()

    def wake(self, *, is_urgent: bool = False) -> int:
        """Ask for a pass over the outbox, and return its number. Only an urgent one cuts a back-off short."""
        with self._changed:
            self._passes_requested += 1
            self._is_urgent |= is_urgent
            self._changed.notify_all()
            return self._passes_requested

    def wait(self, number: int, stop_at: float, idle_timeout: float) -> None:
        """Wait for that pass, until `stop_at` or until the provider has not responded for `idle_timeout` seconds."""
        with self._changed:
            while self._passes_done < number:
                stalled_since = self._locked_out_since or (self._sender and self._sender.calling_since)
                # A provider that declares long calls, as a lake does, would otherwise never finish one in a script.
                usual_call = self._sender.delivery.timeout_seconds / 20 if self._sender else 0
                now = time.monotonic()
                if now >= stop_at or (stalled_since and now - stalled_since >= max(idle_timeout, usual_call)):
                    return
                self._changed.wait(min(stop_at - now, 0.05))

    def stop(self) -> None:
        with self._changed:
            self._closing.set()
            self._changed.notify_all()

    def join(self, stop_at: float) -> None:
        self._thread.join(max(0.0, stop_at - time.monotonic()))

    def _run(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while (number := self._next_pass()) is not None:
            is_caught_up = False
            # Delivery itself warns of a store that is down.
            with never_raises("providers", lambda: self._recorder), suppress(StoreUnavailableError):
                is_caught_up = self._run_pass()
            with self._changed:
                self._passes_done = number
                if is_caught_up:
                    self._retry_at, pause = None, _FIRST_PAUSE_SECONDS
                elif self._retry_at is None:
                    self._retry_at = time.monotonic() + pause * uniform(0.8, 1.2)
                    pause = min(pause * 2, _MAX_PAUSE_SECONDS)
                self._changed.notify_all()
        with never_raises("providers", lambda: self._recorder):
            failure = self._sender and self._sender.close()
            if failure and not self._logged:
                message = f'Provider "{self._subscriber.name}" failed to close: {failure}'
                self._recorder.warn(self._component, self._hide_secrets(message))
            self._store.close()

    def _next_pass(self) -> int | None:
        with self._changed:
            while not self._closing.is_set():
                remaining = None if self._retry_at is None else self._retry_at - time.monotonic()
                if self._is_urgent or (remaining is not None and remaining <= 0):
                    self._is_urgent, self._retry_at = False, None
                    return self._passes_requested
                # One signal's back-off does not delay the others.
                can_send = remaining is None or (self._sender and self._sender.is_partly_up)
                if can_send and self._passes_requested > self._passes_done:
                    return self._passes_requested
                self._changed.wait(remaining)
        return None

    def _run_pass(self) -> bool:
        """Send the waiting records. Return False if some of them have to be tried again later."""
        if not self._store.read(partial(outbox.has_waiting, subscriber=self._subscriber)):
            return True
        try:
            sender = self._sender = self._sender or self._load()
        except ConfigError as error:
            # Another process may be able to load it, so nothing is dropped.
            self._result = SendResult(failure=str(error))
            self._save_and_fetch(count=0)
            return False
        if self._retry_at is None:
            sender.paused.clear()
        page = max(_PAGE_SIZE, sender.delivery.batch_size)
        while True:
            entries = self._save_and_fetch(0 if self._closing.is_set() else page)
            if entries is None and not self._closing.is_set():
                self._closing.wait(_LEASE_POLL_SECONDS)
                continue
            if not entries:
                return not sender.paused
            throttles = self._store.read(partial(outbox.throttles_of, subscriber=self._subscriber))
            self._result = sender.send(entries, throttles)
            self.has_timed_out |= self._result.is_timeout
            if self._result.failure and sender.delivery.offline_buffering and not sender.is_partly_up:
                self._save_and_fetch(count=0)
                return False

    def _load(self) -> Sender | SignalSender:
        """Load the provider, or raise ConfigError. The config file is not read until a record is waiting."""
        settings, subscriber = self._recorder.settings, self._subscriber
        with delaying_forks():
            self._entry = next((entry for entry in configured_entries(settings) if entry.name == subscriber.name), None)
            if self._entry is None:
                raise ConfigError(f"It is no longer in {settings.config_path}.")
            loaded = load(self._entry)
        context = ProviderContext(
            name=subscriber.name,
            project=subscriber.project,
            environment=subscriber.environment,
            folder=settings.config_path.parent if settings.config_path else settings.home,
            store_id=store_id(settings.store_url, settings.file.schema),
            _store=self._store,
        )
        kind = SignalSender if isinstance(loaded.provider, HasSignals) else Sender
        return kind(loaded, context, self._closing, self._renew_lease)

    def _save_and_fetch(self, count: int) -> list[outbox.OutboxEntry] | None:
        """Save the last result and fetch the next entries. Return None while another process holds the lease."""
        entries, errors = self._store.write(partial(self._save_and_fetch_in, count), [self._subscriber.key])
        self._result, self._renewed_at = SendResult(), time.monotonic()
        self._locked_out_since = (self._locked_out_since or time.monotonic()) if entries is None else None
        for error in errors:
            if error.message not in self._logged:
                logger.warning("pipeledger: %s", error.message)
        if errors or (entries == [] and not (self._sender and self._sender.paused)):
            self._logged = {error.message for error in errors}
        return entries

    def _save_and_fetch_in(
        self, count: int, connection: Connection
    ) -> tuple[list[outbox.OutboxEntry] | None, list[OwnError]]:
        subscriber, result, now = self._subscriber, self._result, utc_now()
        delivery = self._sender.delivery if self._sender else None
        is_durable = delivery.mode == "durable" if delivery else None
        has_lease = outbox.lease(connection, subscriber, self._token, now, now + LEASE)
        links = {run_id: self._recorder.preparer.text(url, len(url)) for run_id, url in result.progress.links.items()}
        outbox.settle(connection, subscriber, replace(result.progress, links=links), now)

        action = "set a record aside" if is_durable else "dropped a record"
        errors = [self._error(f"{action}: {reason}", is_gap=bool(is_durable)) for reason in result.rejections]
        errors += [self._error(f"lost records: {reason}", is_gap=bool(is_durable)) for reason in result.losses]
        if result.failure:
            effect = "failed, and dropped records" if result.progress.dropped else "failed, and its records wait"
            errors.append(self._error(f"{effect}: {result.failure}"))
            outbox.mark_failing(connection, subscriber, errors[-1].message, is_durable, now)
        if has_lease and delivery and delivery.backpressure != "buffer":
            keep_newest = delivery.backpressure == "drop_oldest"
            if outbox.trim(connection, subscriber, delivery.max_waiting, keep_newest=keep_newest):
                errors.append(self._error(f"dropped records, since over {delivery.max_waiting:,} were waiting."))
        if errors:
            projects = load_projects(connection, [(subscriber.project, subscriber.environment)])
            save_own_errors(connection, errors, projects, now)

        paused = self._sender.paused if self._sender else ()
        entries = outbox.oldest(connection, subscriber, count if has_lease else 1, paused) if count else []
        if not entries:
            outbox.release(connection, subscriber, self._token)
        return (None if entries and not has_lease else entries), errors

    def _renew_lease(self) -> None:
        if time.monotonic() - self._renewed_at < LEASE.total_seconds() / 3:
            return
        self._renewed_at, now = time.monotonic(), utc_now()
        with suppress(StoreUnavailableError):  # at worst, another reader repeats this page
            self._store.write(
                lambda connection: outbox.lease(connection, self._subscriber, self._token, now, now + LEASE),
                [self._subscriber.key],
            )

    def _hide_secrets(self, message: str) -> str:
        return hide_options(message, self._entry) if self._entry else message

    def _error(self, what: str, *, is_gap: bool = False) -> OwnError:
        subscriber = self._subscriber
        message = self._hide_secrets(f'Provider "{subscriber.name}" {what}')
        component = "audit" if is_gap and self._recorder.settings.file.is_audited else self._component
        described = self._recorder.describe(message)
        return OwnError(component, described, utc_now(), None, subscriber.project, subscriber.environment)
