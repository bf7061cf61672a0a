"""A channel that reloads the config when it changes, for long-running processes."""

import threading
from collections.abc import Callable

from pipeledger.config.loading import load_settings
from pipeledger.config.settings import Options
from pipeledger.delivery.channel import Channel
from pipeledger.recorder.recorder import Recorder


class ReloadingChannel:
    def __init__(self, options: Options, mask: Callable[[str], str] | None = None) -> None:
        self._options = options
        self._mask = mask
        self._lock = threading.Lock()
        self.current = Channel(Recorder(load_settings(options), mask))
        self.current.recorder.warn_of_config()

    def refresh(self) -> Channel:
        """Read the config again. While it is broken, the last valid one stays in use."""
        settings = load_settings(self._options)
        with self._lock:
            before = self.current
            if settings.problem and before.recorder.settings.url:
                before.recorder.warn("config", f"Using the last valid config. {settings.problem}")
            elif settings != before.recorder.settings:
                self.current = Channel(Recorder(settings, self._mask))
                self.current.recorder.warn_of_config()
                before.close()
            return self.current
