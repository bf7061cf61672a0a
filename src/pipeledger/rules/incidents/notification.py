"""Notify: compares what each destination has been told with what is true now, and returns the difference."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from pipeledger.rules.incidents import messages, model, summaries, threads
from pipeledger.rules.incidents.audiences import Audiences, Router
from pipeledger.rules.incidents.briefs import response_to
from pipeledger.rules.incidents.grouping import Board
from pipeledger.rules.incidents.messages import Message
from pipeledger.rules.incidents.model import RECOVERED, Wrong, highest_severity, severity_rank
from pipeledger.rules.incidents.threads import (
    CLOSING,
    FIXED,
    OPENING,
    SUMMARY,
    Address,
    Audience,
    Destination,
    Thread,
    addressed,
)

_GIVE_UP_AFTER = timedelta(days=7)


@dataclass(frozen=True, slots=True)
class Unsent:
    """A message in the outbox."""

    delivery_id: str
    group_id: str
    destination_key: str
    recipient: str | None
    #: None if the first release queued it.
    reason: str | None
    queued_at: datetime
    #: Read only for a closing.
    body_json: str | None
    #: It has been tried, so the receiver may have it.
    was_tried: bool

    @property
    def address(self) -> Address:
        return Address(self.destination_key, self.recipient)


@dataclass(frozen=True)
class Outbox:
    threads: Sequence[Thread] = ()
    unsent: Sequence[Unsent] = ()
    #: How many openings each destination was sent in the last five minutes.
    recent_openings: Mapping[Address, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Outgoing:
    destination: Destination
    reason: str
    alert_id: str
    message: Message


@dataclass(frozen=True, slots=True)
class Step:
    """One change to the outbox, which is stored whole or not at all."""

    saved: Sequence[Thread] = ()
    ended: Sequence[Thread] = ()
    outgoing: Sequence[Outgoing] = ()
    #: The ids of unsent messages to delete, to give up on, and to hold back for a moment.
    dropped: Sequence[str] = ()
    abandoned: Sequence[str] = ()
    postponed: Sequence[str] = ()
    #: New words for unsent messages, each under its delivery id.
    reworded: Sequence[Message] = ()
    #: The ended alerts that this is the only chance to tell of.
    routed: Sequence[str] = ()


@dataclass(frozen=True)
class Notifications:
    #: In the order of sending. Closings come last, after the openings of the incidents that supersede them.
    steps: Sequence[Step]
    #: By alert id.
    routings: Mapping[str, str]


def notify(
    board: Board, wrong: Wrong, outbox: Outbox, router: Router, now: datetime, new_id: Callable[[], str]
) -> Notifications:
    audiences = Audiences(board, outbox.threads, _closing_threads(board, outbox, router), router, now)
    notifier = _Notifier(board, wrong, outbox, router, now, new_id)
    views = [view for incident in board.incidents.values() for view in audiences.of(incident)]
    for view, thread in sorted(views, key=lambda pair: _urgency(pair[0])):
        if (thread is None or thread.is_held) and not view.audible:
            notifier.hold(thread, view)
        elif thread is None or thread.is_held:
            notifier.open(view)
        elif notifier.is_unsent(thread) and router.is_current and not audiences.matches(view):
            notifier.drop(thread)
        else:
            notifier.carry_on(thread, view)
    notifier.summarise()
    notifier.tidy_up()
    return Notifications([*notifier.steps, *notifier.last_steps], audiences.routings)


def _closing_threads(board: Board, outbox: Outbox, router: Router) -> list[Thread]:
    """Rebuild the threads of open incidents whose closings have not left, from the ids that those resolve."""
    closings: dict[tuple[str, Address], list[Unsent]] = defaultdict(list)
    for row in outbox.unsent:
        if row.body_json and row.group_id in board.incidents and not board.incidents[row.group_id].closed_at:
            closings[row.group_id, row.address].append(row)
    found = []
    for (group_id, address), rows in closings.items():
        ids = tuple(messages.message_in(str(rows[-1].body_json)).resolves)
        sent = [board.alerts[alert_id] for alert_id in ids if alert_id in board.alerts]
        if sent and not any(row.was_tried for row in rows):
            has_breach = any(alert.kind == model.SLA_BREACH for alert in sent)
            opened_at = sent[0].opened_at or rows[0].queued_at
            found.append(
                Thread(group_id, *address, router.key, opened_at, ids, highest_severity(sent), has_breach, True)
            )
    return found


def _urgency(view: Audience) -> tuple[int, int]:
    return -severity_rank(highest_severity(view.audible)), view.incident.number


class _Notifier:
    def __init__(
        self,
        board: Board,
        wrong: Wrong,
        outbox: Outbox,
        router: Router,
        now: datetime,
        new_id: Callable[[], str],
    ) -> None:
        self._board, self._wrong, self._outbox, self._router = board, wrong, outbox, router
        self._now, self._new_id = now, new_id
        self.steps: list[Step] = []
        self.last_steps: list[Step] = []
        self._unsent: dict[tuple[str, Address], list[Unsent]] = defaultdict(list)
        for row in outbox.unsent:
            self._unsent[row.group_id, row.address].append(row)
        self._stored = {(thread.group_id, thread.address): thread for thread in outbox.threads if not thread.is_held}
        self._live = set(self._stored)
        self._dropped: set[str] = set()
        # What waits for a receiver that is down will arrive all at once, so it counts too.
        self._openings = Counter(outbox.recent_openings)
        self._openings.update(row.address for row in outbox.unsent if row.reason == OPENING)
        self._summaries = {one.group_id: one for one in outbox.threads if one.summary_id == one.group_id}
        self._joinable = {one.address: key for key, one in self._summaries.items() if summaries.is_gathering(one, now)}
        self._summarised: dict[str, list[tuple[Thread, Audience]]] = defaultdict(list)

    def open(self, view: Audience) -> None:
        thread, message = threads.open_thread(view, self._router.key, self._now)
        address, limit = thread.address, view.destination.max_openings
        if limit is not None and self._openings[address] >= limit:
            key = self._joinable.setdefault(address, self._new_id())
            self._summarised[key].append((replace(thread, summary_id=key), view))
            return
        self._openings[address] += 1
        self._live.add((thread.group_id, address))
        thread, more = threads.follow_up(thread, view, self._wrong, self._now, is_behind=False)
        outgoing = self._outgoing(view, [(OPENING, message), *more])
        self.steps.append(Step(saved=[thread], outgoing=outgoing, routed=_ended_ids([view])))
        self._close_if_over(thread, view)

    def hold(self, thread: Thread | None, view: Audience) -> None:
        """Keep a one-off until the route's hours, however long that is. Forget one that no longer waits for them."""
        if thread is None:
            held = Thread(view.incident.incident_id, *view.destination.address, self._router.key, self._now, (), "info")
            self.steps.append(Step(saved=[held]))
        elif not view.is_held and self._router.is_current and thread.router_key == self._router.key:
            self.drop(thread)

    def carry_on(self, thread: Thread, view: Audience) -> None:
        key = thread.group_id, thread.address
        if key not in self._live:
            self._live.add(key)
            closings = [row.delivery_id for row in self._unsent[key] if row.body_json]
            self._dropped.update(closings)
            self.steps.append(Step(saved=[thread], dropped=closings, routed=_ended_ids([view])))
        if thread.summary_id:
            self._summarised[thread.summary_id].append((thread, view))
        elif not self._close_if_over(thread, view):
            is_behind = (thread.group_id, thread.address) in self._unsent
            after, more = threads.follow_up(thread, view, self._wrong, self._now, is_behind=is_behind)
            if after != thread:
                self.steps.append(Step(saved=[after], outgoing=self._outgoing(view, more)))

    def is_unsent(self, thread: Thread) -> bool:
        """Tell whether this project's routes opened a thread, and its opening has yet to go."""
        rows = self._unsent.get((thread.summary_id or thread.group_id, thread.address), ())
        return thread.router_key == self._router.key and any(row.reason in (OPENING, SUMMARY, None) for row in rows)

    def drop(self, thread: Thread) -> None:
        rows = self._unsent.get((thread.group_id, thread.address), ())
        self.steps.append(Step(ended=[thread], dropped=[row.delivery_id for row in rows]))

    def summarise(self) -> None:
        for key, members in self._summarised.items():
            views, stored = [view for _, view in members], self._summaries.get(key)
            first = members[0][0]
            summary = stored or Thread(key, *first.address, self._router.key, self._now, (), "info", summary_id=key)
            is_behind = (key, summary.address) in self._unsent
            after, update, closing = summaries.follow_up(summary, members, self._wrong, self._now, is_behind=is_behind)
            lead_id, destination = first.sent_ids[0], views[0].destination
            joined = [
                (thread, view) for thread, view in members if (thread.group_id, thread.address) not in self._stored
            ]
            if saved := [*(thread for thread, _ in joined), *([after] if after != stored else ())]:
                outgoing = [Outgoing(destination, SUMMARY, lead_id, addressed(one, destination)) for one in update]
                self.steps.append(Step(saved, outgoing=outgoing, routed=_ended_ids(view for _, view in joined)))
            if closing is not None:
                outgoing = [Outgoing(destination, CLOSING, lead_id, addressed(one, destination)) for one in closing]
                self.last_steps.append(Step(ended=[after, *(thread for thread, _ in members)], outgoing=outgoing))

    def tidy_up(self) -> None:
        """Forget removed routes, correct the recoveries that went stale in the outbox, and give up on old closings."""
        for thread in self._outbox.threads:
            if thread.destination_key not in self._router.destinations:
                if (self._router.is_current and self.is_unsent(thread)) or self._is_forgotten(thread):
                    self.drop(thread)
            elif thread.group_id in self._summaries and thread.group_id not in self._summarised:
                self.drop(thread)
        wrong_names = {
            (alert.environment, alert.subject): self._wrong[alert.subject_key]
            for alert in (self._board.alerts.values() if self._unsent else ())
            if alert.subject_key in self._wrong
        }
        for (group_id, address), rows in self._unsent.items():
            if (group_id, address) not in self._stored and self._now - rows[-1].queued_at > _GIVE_UP_AFTER:
                self.last_steps.append(Step(abandoned=[row.delivery_id for row in rows]))
            elif destination := self._router.destinations.get(address.destination_key):
                for row in rows:
                    self._withdraw_if_untrue(row, replace(destination, recipient=address.recipient), wrong_names)

    def _withdraw_if_untrue(
        self, row: Unsent, destination: Destination, wrong_names: Mapping[tuple[str, str], bool]
    ) -> None:
        incident = self._board.incidents.get(row.group_id)
        if row.reason == FIXED and incident and incident.cause_key in self._wrong:
            self.steps.append(Step(dropped=[row.delivery_id]))
        if (
            row.delivery_id in self._dropped
            or row.body_json is None
            or (message := messages.message_in(row.body_json)).outcome != RECOVERED
        ):
            return
        names = {name for name in message.affected if (message.environment, name) in wrong_names}
        if names and not any(wrong_names[message.environment, name] for name in names):
            self.steps.append(Step(postponed=[row.delivery_id]))
        elif names:
            corrected = messages.withdrawn(message, names)
            if (row.group_id, row.address) in self._live:  # It must stay ahead of its own incident's new opening.
                self.steps.append(Step(reworded=[corrected]))
            else:
                outgoing = Outgoing(destination, CLOSING, message.id, corrected)
                self.last_steps.append(Step(outgoing=[outgoing], dropped=[row.delivery_id]))

    def _close_if_over(self, thread: Thread, view: Audience) -> bool:
        if outcome := threads.outcome_of(view, self._wrong, self._now):
            closings = threads.closings(thread, view, outcome, self._wrong)
            self.last_steps.append(Step(ended=[thread], outgoing=self._outgoing(view, closings)))
        return outcome is not None

    def _outgoing(self, view: Audience, told: Iterable[tuple[str, Message]]) -> list[Outgoing]:
        destination, response = view.destination, response_to(view.incident, self._now)
        return [Outgoing(destination, reason, one.id, addressed(one, destination, response)) for reason, one in told]

    def _is_forgotten(self, thread: Thread) -> bool:
        """Tell whether no process with this destination has come to close it."""
        incidents = [self._board.incidents.get(key) for key in (thread.group_id, *thread.sent_ids)]
        return all(one.closed_at and self._now - one.closed_at > _GIVE_UP_AFTER for one in incidents if one)


def _ended_ids(views: Iterable[Audience]) -> list[str]:
    return [
        alert.alert_id for view in views for alert in view.audible if alert.outcome and alert.routing != model.ROUTED
    ]
