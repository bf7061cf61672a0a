"""What each destination has been told about each incident."""

from dataclasses import dataclass, field

from tests.simulator.observations import Message


@dataclass
class Thread:
    """The messages about one incident at one destination, from an opening to its closing."""

    destination: str
    incident: str
    openings: list[Message] = field(default_factory=list)
    closings: list[Message] = field(default_factory=list)
    #: The thread that was closed here before this one opened.
    earlier: "Thread | None" = None

    @property
    def is_open(self):
        return not self.closings

    @property
    def unresolved(self):
        resolved = {one for closing in self.closings for one in closing.resolves}
        return {opening.id for opening in self.openings if opening.id} - resolved

    def __str__(self):
        return f"#{self.incident[:6]} at {self.destination}"


class Threads:
    def __init__(self):
        self._latest = {}

    def __iter__(self):
        return iter(self._latest.values())

    def get(self, destination, incident):
        return self._latest.get((destination, incident))

    def add(self, message):
        key = message.destination, message.incident
        thread = self._latest.get(key)
        if thread is None or not (thread.is_open or message.is_closing):
            thread = self._latest[key] = Thread(*key, earlier=thread)
        (thread.closings if message.is_closing else thread.openings).append(message)
        return thread
