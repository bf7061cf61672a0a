"""Lets probes use Airflow's connections, so that a warehouse's password stays where Airflow keeps it."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from pipeledger.config import host_connections
from pipeledger.config.host_connections import HostConnection
from pipeledger.model.errors import ConfigError
from pipeledger_airflow.versions import mask_secrets


def offer_connections() -> None:
    """Offer them in this process. Never call it in the scheduler, where looking one up closes its session."""
    host_connections.opener = _open


def _open(conn_id: str) -> HostConnection:
    with _masking():
        connection = import_module("airflow.models.connection").Connection.get_connection_from_secrets(conn_id)
        hook: Any = connection.get_hook()
    if not hasattr(hook, "get_first"):
        raise ConfigError(f'"{conn_id}" is a {connection.conn_type} connection, which runs no SQL.')
    hook.log_sql = False

    def read_value(query: str) -> object:
        with _masking(connection.password):
            row = hook.get_first(query)
        return row[0] if row else None

    return HostConnection(str(connection.conn_type), read_value)


@contextmanager
def _masking(password: str | None = None) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        reason = mask_secrets(str(error) or type(error).__name__)
        raise ConfigError(reason.replace(password, "***") if password else reason) from None
