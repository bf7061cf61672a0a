"""A transport that sends an OpenLineage client's events straight to the ledger, with no server between.

OPENLINEAGE__TRANSPORT__TYPE=pipeledger.transport.PipeledgerTransport
"""

import os
from dataclasses import dataclass, fields
from importlib.util import find_spec
from typing import Any, Self

from pipeledger.config.loading import is_disabled, load_settings
from pipeledger.config.settings import Options
from pipeledger.delivery.task_exit import record_at_task_exit
from pipeledger.model.errors import missing_extra
from pipeledger.openlineage.inferred_tasks import task_in, under_task
from pipeledger.openlineage.translation import translate
from pipeledger.recorder.never_raises import never_raises
from pipeledger.recorder.recorder import Recorder

try:
    from openlineage.client.serde import Serde
    from openlineage.client.transport import Config, Transport
except ImportError:
    raise missing_extra("openlineage", "The OpenLineage transport") from None

__all__ = ["PipeledgerTransport"]


@dataclass
class _Config(Config):
    url: str | None = None
    config: str | None = None
    env: str | None = None

    @classmethod
    def from_dict(cls, params: dict[str, Any]) -> Self:
        return cls(**{field.name: params.get(field.name) for field in fields(cls)})


class PipeledgerTransport(Transport):
    """Takes `url`, `config` and `env`, as `Ledger` does. It never raises, and waits two seconds at most."""

    kind = "pipeledger"
    config_class = _Config

    def __init__(self, config: Any = None) -> None:
        self._options = Options(config.url, config.config, config.env) if config else Options()

    def emit(self, event: Any) -> None:
        if not is_disabled():
            with never_raises("openlineage_transport", self._recorder):
                recorder, events = self._recorder(), translate(Serde.to_dict(event))
                if (task := task_in(os.environ)) and _has_plugin(recorder):
                    events = list(under_task(events, task))
                record_at_task_exit(recorder, "openlineage", events)

    def _recorder(self) -> Recorder:
        return Recorder(load_settings(self._options))


def _has_plugin(recorder: Recorder) -> bool:
    """Tell whether Airflow reports its tasks here. If not, dbt must keep a run of its own, or no failure is told."""
    return recorder.spool.has_courier() or find_spec("airflow") is not None
