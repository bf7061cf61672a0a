"""Sends the outbox. A lease on each message keeps two senders from both sending it."""

import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial

from pipeledger.common.threads import BackgroundCall
from pipeledger.config.variables import expand
from pipeledger.model.errors import PipeledgerError
from pipeledger.model.ticks import SendCounts
from pipeledger.model.times import utc_now
from pipeledger.monitoring.alerts.destinations import Routes
from pipeledger.monitoring.alerts.services import webhook
from pipeledger.monitoring.alerts.services.service import (
    SENDER_THREAD,
    WHOLE,
    Envelope,
    FirstMessage,
    SendError,
    Service,
)
from pipeledger.recorder.recorder import logger
from pipeledger.rules.incidents.cards import card_of, with_state_of
from pipeledger.rules.incidents.model import SUPERSEDED
from pipeledger.rules.incidents.threads import STATE
from pipeledger.store.database import Store
from pipeledger.store.incidents import deliveries
from pipeledger.store.incidents.deliveries import Delivery, Progress

# A round starts no message after this long, and is not waited for much longer; the rest go next round.
_ROUND_SECONDS = 15
_FIRST_RETRY_DELAY = timedelta(seconds=5)
_MAX_RETRY_DELAY = timedelta(minutes=10)


def send_outbox(store: Store, routes: Routes, now: datetime | None = None) -> SendCounts:
    """Send the pending messages. Each destination has its own thread, so one that hangs delays no other."""
    if not routes:
        return SendCounts()
    due_by = max(now or utc_now(), utc_now())
    queues = store.read(partial(deliveries.load_queues, routes.services.keys(), due_by))
    stop_at = time.monotonic() + _ROUND_SECONDS
    senders = {
        key: _Sender(store, str(routes.destinations[key].url), routes.services[key], due_by, stop_at) for key in queues
    }
    calls = [BackgroundCall(partial(one.send_all, key, queues[key]), SENDER_THREAD) for key, one in senders.items()]
    for call in calls:
        if call.wait(stop_at + _ROUND_SECONDS - time.monotonic()) and (error := call.exception()):
            logger.warning("pipeledger: sending alerts failed with %s", type(error).__name__)
    results = [result for sender in senders.values() for result in sender.results]
    return SendCounts(results.count(True), results.count(False))


def send_heartbeat(configured_url: str) -> SendError | None:
    """Ping a dead man's switch."""
    try:
        webhook.request(expand(configured_url, "alerts.heartbeat_url"))
    except Exception as error:
        return as_send_error(error)
    return None


def as_send_error(error: Exception) -> SendError:
    if isinstance(error, SendError):
        return error
    # Another library's text may quote the URL.
    return SendError(str(error) if isinstance(error, PipeledgerError) else f"Sending failed: {type(error).__name__}.")


class _Sender:
    """Sends to one destination."""

    def __init__(self, store: Store, url: str, service: Service, due_by: datetime, stop_at: float) -> None:
        self._store, self._url, self._service, self._due_by, self._stop_at = store, url, service, due_by, stop_at
        #: Whether each message that it tried was accepted.
        self.results: list[bool] = []

    def send_all(self, key: str, queue: Sequence[Delivery]) -> None:
        """Send a queue, and then what another sender has left because it had to follow one of ours."""
        try:
            while queue:
                outcomes = set()
                for is_sent in self._send_queue(queue):
                    self.results.append(is_sent)
                    outcomes.add(is_sent)
                if outcomes != {True}:
                    return
                queue = self._store.read(partial(deliveries.load_queues, [key], self._due_by)).get(key, [])
        except PipeledgerError:
            self.results.append(False)  # the store is down; the lease expires, and a later round retries

    def _send_queue(self, queue: Sequence[Delivery]) -> Iterator[bool]:
        # At each target, a subject's messages keep their order: a recovery never overtakes its incident.
        blocked: dict[tuple[str, str | None], set[str]] = {}
        is_shared = False
        for delivery in queue:
            if time.monotonic() > self._stop_at:
                return
            message = delivery.message
            keys = [(name, delivery.recipient) for name in (message.group_id, message.subject)]
            left = [target for target in self._targets(delivery) if target not in delivery.progress.settled]
            waiting = {target for key in keys for target in blocked.get(key, ())}
            if (left and waiting.issuperset(left)) or (is_shared and message.outcome == SUPERSEDED):
                pass
            elif progress := self._store.write(partial(deliveries.lease, delivery, self._due_by), ()):
                progress, errors = self._send(delivery, progress, [one for one in left if one not in waiting])
                left = [target for target in left if target not in progress.settled]
                self._save(delivery, progress, errors, is_done=not left)
                yield not errors
                if any(error.holds_destination for error in errors):
                    return
            else:
                # Another sender may hold the opening that a superseded incident's closing has to follow.
                is_shared |= delivery.next_attempt_at <= self._due_by
            for key in keys:
                blocked.setdefault(key, set()).update(left)

    def _targets(self, delivery: Delivery) -> Sequence[str]:
        try:
            return self._service.targets(self._url, delivery.recipient) or [WHOLE]
        except Exception:
            return [WHOLE]  # sending to it fails the same way, and that is stored

    def _send(self, delivery: Delivery, progress: Progress, targets: Sequence[str]) -> tuple[Progress, list[SendError]]:
        message, errors = delivery.message, []
        firsts, receipts, refusals = self._first_messages(delivery), dict(progress.receipts), dict(progress.refusals)
        for target in (target for target in targets if target not in progress.settled):
            first, is_edit = firsts.get(target), delivery.reason == STATE
            try:
                envelope = Envelope(self._url, message, card_of(message), target, first, is_edit)
                receipts[target] = None if is_edit and not first else self._service.send(envelope)
            except Exception as error:
                errors.append(failure := as_send_error(error))
                refusals |= {target: str(failure)} if failure.is_permanent else {}
                if failure.holds_destination:
                    break
            if time.monotonic() > self._stop_at:
                break  # or a slow server's many mailboxes would outlast the lease, and another sender repeat them
        return Progress(receipts, refusals), errors

    def _first_messages(self, delivery: Delivery) -> Mapping[str, FirstMessage]:
        first = self._store.read(partial(deliveries.opening_of, delivery)) if self._service.has_threads else None
        if first is None:
            return {}
        card = with_state_of(card_of(first.message), delivery.message)
        return {target: FirstMessage(receipt, card) for target, receipt in first.progress.receipts.items() if receipt}

    def _save(self, delivery: Delivery, progress: Progress, errors: Sequence[SendError], *, is_done: bool) -> None:
        if is_done:
            self._store.write(partial(deliveries.finish, delivery, progress), ())
            return
        # With no error, it only waits for an earlier message to one of its targets.
        failure = next((error for error in reversed(errors) if not error.is_permanent), None)
        back_off = min(_FIRST_RETRY_DELAY * 2 ** min(delivery.attempts, 20), _MAX_RETRY_DELAY)
        wait, reason = (max(back_off, failure.retry_after), str(failure)) if failure else (timedelta(), None)
        holds = bool(failure and failure.holds_destination)
        self._store.write(partial(deliveries.postpone, delivery, progress, wait, reason, holds), ())
