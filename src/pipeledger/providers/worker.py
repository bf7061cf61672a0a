"""The thread that moves one provider's records from the outbox to the provider."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from uuid import uuid4

from sqlalchemy.engine import Connection

from pipeledger.config.urls import store_id
from pipeledger.model.errors import ConfigError, StoreUnavailableError
from pipeledger.model.events import OwnError
from pipeledger.model.times import utc_now
from pipeledger.providers.forks import delaying_forks
from pipeledger.providers.loading import Loaded
from pipeledger.providers.protocol import ProviderContext
from pipeledger.providers.sender import Outcome, Sender
from pipeledger.providers.stores import BackgroundStore
from pipeledger.recorder.never_raises import never_raises
from pipeledger.recorder.recorder import Recorder, logger
from pipeledger.store.projects import load_projects
from pipeledger.store.queues import provider_outbox as outbox
from pipeledger.store.runs.failures import save_own_errors

#: After a reader is killed, another takes over within this time.
LEASE = timedelta(seconds=10)
_LEASE_POLL_SECONDS = 0.5
_PAGE = 200
_FIRST_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 60.0


@dataclass(frozen=True)
class Subscription:
    name: str
    #: Raises ConfigError. It is not called until a record waits.
    load: Callable[[], Loaded]
    #: Removes the provider's own secrets from a message.
    hide_secrets: Callable[[str], str] = str


class Worker:
    def __init__(self, subscription: Subscription, recorder: Recorder) -> None:
        settings = recorder.settings
        self._subscription, self._recorder = subscription, recorder
        self._subscriber = outbox.Subscriber(settings.scope.project, settings.scope.environment, subscription.name)
        self._store = BackgroundStore(settings.store_url, settings.file.schema, "existing")
        self._sender: Sender | None = None
        #: What the store has not yet been told.
        self._outcome = Outcome()
        self._token, self._renewed_at = str(uuid4()), 0.0
        self._shut_out_since: float | None = None
        self._logged: set[str] = set()

        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._asked = self._answered = 0
        self._retry_at: float | None = None
        self._is_urgent = False
        self._thread = threading.Thread(target=self._run, name="pipeledger-dispatch", daemon=True)
        self._thread.start()

    def wake(self, *, is_urgent: bool = False) -> int:
        """Ask for a pass over the outbox, and return its number. Only an urgent one cuts a back-off short."""
        with self._changed:
            self._asked += 1
            self._is_urgent |= is_urgent
            self._changed.notify_all()
            return self._asked

    def wait(self, number: int, stop_at: float, patience: float) -> None:
        """Wait for that pass, until `stop_at` or until the provider has been silent for `patience`."""
        with self._changed:
            while self._answered < number:
                silent_since = self._shut_out_since or (self._sender and self._sender.calling_since)
                # A provider that declares long calls, as a lake does, would otherwise never finish one in a script.
                usual = self._sender.delivery.timeout_seconds / 20 if self._sender else 0
                now = time.monotonic()
                if now >= stop_at or (silent_since and now - silent_since >= max(patience, usual)):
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
                is_caught_up = self._pass()
            with self._changed:
                self._answered = number
                self._retry_at = None if is_caught_up else time.monotonic() + pause
                self._changed.notify_all()
            pause = _FIRST_PAUSE_SECONDS if is_caught_up else min(pause * 2, _LONGEST_PAUSE_SECONDS)
        with never_raises("providers", lambda: self._recorder):
            failure = self._sender and self._sender.close()
            if failure and not self._logged:
                message = f'Provider "{self._subscriber.name}" failed to close: {failure}'
                self._recorder.warn(self._component, self._subscription.hide_secrets(message))
            self._store.close()

    def _next_pass(self) -> int | None:
        with self._changed:
            while not self._closing.is_set():
                remaining = None if self._retry_at is None else self._retry_at - time.monotonic()
                if self._is_urgent or (self._asked > self._answered if remaining is None else remaining <= 0):
                    self._is_urgent = False
                    return self._asked
                self._changed.wait(remaining)
        return None

    def _pass(self) -> bool:
        """Send what waits. Return False if some of it has to be tried again later."""
        if not self._store.read(partial(outbox.has_waiting, subscriber=self._subscriber)):
            return True
        try:
            sender = self._sender = self._sender or self._load()
        except ConfigError as error:
            # Another process may be able to load it, so nothing is dropped.
            self._outcome = Outcome(failure=str(error))
            self._exchange(count=0)
            return False
        page = max(_PAGE, sender.delivery.batch_size)
        while True:
            entries = self._exchange(0 if self._closing.is_set() else page)
            if entries is None and not self._closing.is_set():
                self._closing.wait(_LEASE_POLL_SECONDS)
                continue
            if not entries:
                return True
            self._outcome = sender.send(entries)
            if self._outcome.failure and sender.delivery.offline_buffering:
                self._exchange(count=0)
                return False

    def _load(self) -> Sender:
        settings, subscriber = self._recorder.settings, self._subscriber
        with delaying_forks():
            loaded = self._subscription.load()
        context = ProviderContext(
            name=subscriber.name,
            project=subscriber.project,
            environment=subscriber.environment,
            folder=settings.config_path.parent if settings.config_path else settings.home,
            store_id=store_id(settings.store_url, settings.file.schema),
            _store=self._store,
        )
        return Sender(loaded, context, self._closing, self._keep_lease)

    def _exchange(self, count: int) -> list[outbox.OutboxEntry] | None:
        """Report the last outcome and take the next entries. Return None while another process has them."""
        entries, errors = self._store.write(partial(self._report_and_take, count), [self._subscriber.key])
        self._outcome, self._renewed_at = Outcome(), time.monotonic()
        self._shut_out_since = (self._shut_out_since or time.monotonic()) if entries is None else None
        for error in errors:
            if error.message not in self._logged:
                logger.warning("pipeledger: %s", error.message)
        if errors or entries == []:
            self._logged = {error.message for error in errors}
        return entries

    def _report_and_take(
        self, count: int, connection: Connection
    ) -> tuple[list[outbox.OutboxEntry] | None, list[OwnError]]:
        subscriber, outcome, now = self._subscriber, self._outcome, utc_now()
        delivery = self._sender.delivery if self._sender else None
        is_durable = delivery.mode == "durable" if delivery else None
        has_lease = outbox.lease(connection, subscriber, self._token, now, now + LEASE)
        links = {run_id: self._recorder.preparer.text(url, len(url)) for run_id, url in outcome.progress.links.items()}
        outbox.settle(connection, subscriber, replace(outcome.progress, links=links), now)

        refused = "set a record aside" if is_durable else "dropped a record"
        errors = [self._error(f"{refused}: {reason}", is_gap=bool(is_durable)) for reason in outcome.refusals]
        if outcome.failure:
            fate = "failed, and dropped records" if outcome.progress.dropped else "failed, and its records wait"
            errors.append(self._error(f"{fate}: {outcome.failure}"))
            outbox.mark_failing(connection, subscriber, errors[-1].message, is_durable, now)
        if has_lease and delivery and delivery.backpressure != "buffer":
            keep_newest = delivery.backpressure == "drop_oldest"
            if outbox.trim(connection, subscriber, delivery.max_waiting, keep_newest=keep_newest):
                errors.append(self._error(f"dropped records, since over {delivery.max_waiting:,} were waiting."))
        if errors:
            projects = load_projects(connection, [(subscriber.project, subscriber.environment)])
            save_own_errors(connection, errors, projects)

        entries = outbox.oldest(connection, subscriber, count if has_lease else 1) if count else []
        if not entries:
            outbox.release(connection, subscriber, self._token)
        return (None if entries and not has_lease else entries), errors

    def _keep_lease(self) -> None:
        if time.monotonic() - self._renewed_at < LEASE.total_seconds() / 3:
            return
        self._renewed_at, now = time.monotonic(), utc_now()
        with suppress(StoreUnavailableError):  # at worst, another reader repeats this page
            self._store.write(
                lambda connection: outbox.lease(connection, self._subscriber, self._token, now, now + LEASE),
                [self._subscriber.key],
            )

    @property
    def _component(self) -> str:
        return f"provider:{self._subscriber.name}"

    def _error(self, what: str, *, is_gap: bool = False) -> OwnError:
        subscriber = self._subscriber
        message = self._subscription.hide_secrets(f'Provider "{subscriber.name}" {what}')
        component = "audit" if is_gap and self._recorder.settings.file.is_audited else self._component
        described = self._recorder.describe(message)
        return OwnError(component, described, utc_now(), None, subscriber.project, subscriber.environment)
