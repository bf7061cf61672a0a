"""How far one reader has got in an orchestrator's history.

It is kept beside the facts, so a new or restored store is filled again with nobody asking.
"""

from collections.abc import Mapping
from dataclasses import replace

from pipeledger.delivery.channel import Channel
from pipeledger.model.cursors import CursorRequest, SavedCursor
from pipeledger.store.heartbeats import SourceId


class ReaderCursor:
    def __init__(self, channel: Channel, orchestrator: str, reader: str) -> None:
        """`reader` tells apart those who read the same source, such as Dagster's code locations."""
        scope = channel.recorder.settings.scope
        source = SourceId(scope.project, scope.environment, scope.source_of(orchestrator))
        self._ask = channel.backend.cursors
        self._request = CursorRequest(source.key, reader)

    def read(self) -> dict[str, SavedCursor]:
        """Return the cursor of every reader of the source."""
        return {saved.reader: saved for saved in self._ask(self._request).cursors}

    def save(self, cursor: str) -> None:
        self._ask(replace(self._request, cursor=cursor))

    def settle_names(self, proposed: Mapping[str, str]) -> dict[str, str]:
        """Fix the pipeline names of runs, by native id. Under a second name a run would count twice."""
        if not proposed:
            return {}
        return dict(self._ask(replace(self._request, names=tuple(proposed.items()))).names)
