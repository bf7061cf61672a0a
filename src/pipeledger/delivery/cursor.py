"""One reader's position in an orchestrator's history.

It is stored with the facts, so a new or restored store is backfilled automatically.
"""

from collections.abc import Mapping
from dataclasses import replace

from pipeledger.delivery.channel import Channel
from pipeledger.model.cursors import CursorRequest, SavedCursor


class ReaderCursor:
    def __init__(self, channel: Channel, orchestrator: str, reader: str) -> None:
        """Address one reader's cursor. `reader` distinguishes readers of a source, such as Dagster's code locations."""
        source = channel.recorder.settings.scope.source_id(orchestrator)
        self._send = channel.backend.cursors
        self._request = CursorRequest(source.key, reader)

    def read(self) -> dict[str, SavedCursor]:
        """Return the cursor of every reader of the source."""
        return {saved.reader: saved for saved in self._send(self._request).cursors}

    def save(self, cursor: str) -> None:
        self._send(replace(self._request, cursor=cursor))

    def pin_names(self, proposed: Mapping[str, str]) -> dict[str, str]:
        """Pin each run's pipeline name, by native id, and return the names. Under two names a run would count twice."""
        if not proposed:
            return {}
        return dict(self._send(replace(self._request, names=tuple(proposed.items()))).names)
