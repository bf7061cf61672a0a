"""Remembers which dbt projects this host has just declared. Cosmos runs dbt once for each of thousands of models."""

import time
from contextlib import suppress

from pipeledger.model.ids import stable_id
from pipeledger.recorder.recorder import Recorder
from pipeledger.recorder.shared_files import open_file

# This bounds how long the store can lack a declaration, if its event was lost or another host's replaced it.
_REMEMBERED_SECONDS = 600


def is_news(recorder: Recorder, location: str, digest: str) -> bool:
    """Tell whether a declaration should be recorded, and note that it is about to be."""
    path = recorder.spool.folder / f"declared-{stable_id(recorder.settings.scope.project_id, location)}"
    with suppress(OSError), open_file(path, "rb") as file:
        if file.read() == digest.encode() and abs(time.time() - path.stat().st_mtime) < _REMEMBERED_SECONDS:
            return False
    with suppress(OSError), open_file(path, "wb") as file:
        file.write(digest.encode())
    return True
