"""What a worker tells the tasks that it runs as other Unix users, so that they record to its store."""

import os
from dataclasses import dataclass
from pathlib import Path

_VARIABLE = "_PIPELEDGER_WORKER"


@dataclass(frozen=True)
class Worker:
    #: What ~ means to the worker.
    user_folder: Path
    #: The other user may not be allowed to look.
    has_config: bool

    def export(self) -> None:
        os.environ[_VARIABLE] = f"{os.geteuid()}:{self.has_config:d}:{self.user_folder}"


def impersonating_worker() -> Worker | None:
    """Return the worker that started this process, if it runs as another user."""
    parts = os.environ.get(_VARIABLE, "").split(":", 2)
    if len(parts) < 3 or parts[0] == str(os.geteuid()):
        return None
    return Worker(Path(parts[2]), parts[1] == "1")
