"""Keeps an operator from sending OpenLineage events while we ask for its facets.

Some, such as BigQuery's, send an event for each child query as a side effect. Airflow's provider asks them too.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from importlib import import_module
from typing import Any

# Operators send through the provider's adapter, or through a client of their own.
_SENDERS = (
    ("airflow.providers.openlineage.plugins.adapter", "OpenLineageAdapter"),
    ("openlineage.client.client", "OpenLineageClient"),
)
_is_muted = ContextVar("pipeledger_mutes_openlineage", default=False)


@contextmanager
def openlineage_muted() -> Iterator[None]:
    """Drop what this thread sends. Other threads, the provider's among them, are not affected."""
    _wrap_senders()
    token = _is_muted.set(True)
    try:
        yield
    finally:
        _is_muted.reset(token)


@cache
def _wrap_senders() -> None:
    for module, name in _SENDERS:
        sender = getattr(import_module(module), name)
        sender.emit = _unless_muted(sender.emit)


def _unless_muted(emit: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(emit)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return None if _is_muted.get() else emit(*args, **kwargs)

    return wrapper
