"""This process's recorder, and a sensor's channel to the store."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from pipeledger.config.loading import load_settings
from pipeledger.config.settings import Options
from pipeledger.recorder.recorder import Recorder
from pipeledger_airflow.options import airflow_options
from pipeledger_airflow.versions import mask_secrets

if TYPE_CHECKING:
    from pipeledger.delivery.channel import Channel
    from pipeledger.store.database import Access

_CONFIG_SECONDS = 5

_recorder: Recorder | None = None
_options = Options()
_read_at = 0.0


def recorder() -> Recorder:
    """Return the recorder. It picks up edits to the config, without reading the file for every hook."""
    global _recorder, _options, _read_at
    options = airflow_options()
    if _recorder is None or options != _options or time.monotonic() - _read_at > _CONFIG_SECONDS:
        settings = load_settings(options)
        if _recorder is None or settings != _recorder.settings:
            _recorder = Recorder(settings, mask_secrets)
        _options, _read_at = options, time.monotonic()
    return _recorder


@contextmanager
def open_channel(access: "Access" = "migrate") -> "Iterator[Channel]":
    from pipeledger.delivery.channel import Channel  # parsing a DAG file needs none of this

    with closing(Channel(recorder(), access)) as channel:
        channel.recorder.warn_of_config()
        yield channel
