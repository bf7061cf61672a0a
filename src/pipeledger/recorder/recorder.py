"""The first half of an event's path: prepare it and put it in the spool."""

import logging
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from pipeledger.config.settings import Settings
from pipeledger.model.errors import PipeledgerError
from pipeledger.model.events import Event, OwnError
from pipeledger.model.ids import RunKey
from pipeledger.model.preparation import SUMMARY_LIMIT, Preparer
from pipeledger.model.redaction import Redactor
from pipeledger.model.times import utc_now
from pipeledger.model.urls import hide_password
from pipeledger.recorder.spool import Spool, SpoolFullError

logger = logging.getLogger("pipeledger")

_REPEAT_WARNING_SECONDS = 3_600
_MAX_REMEMBERED = 1_000
_warned_at: dict[tuple[Path, str, str], float] = {}


class Recorder:
    def __init__(self, settings: Settings, mask: Callable[[str], str] | None = None) -> None:
        """Record to the configured spool. `mask` hides the values that the orchestrator knows to be secret."""
        self.settings = settings
        self.spool = Spool(settings.spool_folder, settings.file.spool_max_mb)
        self.preparer = Preparer(settings.scope, Redactor(settings.file.redact, mask))

    def record(self, events: Iterable[Event], *, sync: bool = True) -> Path | None:
        """Spool the events and return their file, or None if the config ignores them."""
        prepared = self.preparer.prepare(events)
        try:
            return self.spool.write(prepared, sync=sync) if prepared else None
        except (OSError, SpoolFullError):
            self.spool.drops.add(sum(not isinstance(event, OwnError) for event in prepared))
            raise

    def describe(self, problem: BaseException | str) -> str:
        """Format one of pipeledger's own errors, with secrets redacted."""
        is_plain = isinstance(problem, str | PipeledgerError)
        text = str(problem) if is_plain else f"{type(problem).__name__}: {problem}"
        return self.preparer.text(hide_password(text, self.settings.url or ""), SUMMARY_LIMIT)

    def warn(self, component: str, problem: BaseException | str, run: RunKey | None = None) -> None:
        """Log one of pipeledger's own errors and spool it for the store, once an hour for each message."""
        message = self.describe(problem)
        key = (self.spool.folder, component, message)
        now = time.monotonic()
        if key in _warned_at and now - _warned_at[key] < _REPEAT_WARNING_SECONDS:
            return
        if len(_warned_at) >= _MAX_REMEMBERED:
            _warned_at.clear()
        _warned_at[key] = now
        logger.warning("pipeledger: %s", message)
        with suppress(OSError, PipeledgerError):  # the spool may be what failed
            self.record([OwnError(component, message, utc_now(), run)], sync=False)

    def warn_of_config(self) -> None:
        if self.settings.problem:
            effect = "Using the last valid config." if self.settings.url else "Events wait in the spool."
            self.warn("config", f"{effect} {self.settings.problem}")
