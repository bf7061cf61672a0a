"""The secrets in Airflow's database. A DAG file may quote them in its import error, which Airflow does not mask."""

from contextlib import suppress
from importlib import import_module

from cryptography.fernet import InvalidToken
from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger_airflow.tables import CONNECTIONS, VARIABLES


def read_secrets(connection: Connection) -> dict[str, str]:
    """Return the variables and the connections' passwords and extras, named as environment variables would be."""
    stored = [
        (f"AIRFLOW_VAR_{key}", value, is_encrypted)
        for key, value, is_encrypted in connection.execute(select(VARIABLES))
    ]
    for conn_id, password, is_encrypted, extra, is_extra_encrypted in connection.execute(select(CONNECTIONS)):
        stored += [(f"{conn_id}_PASSWORD", password, is_encrypted), (f"{conn_id}_EXTRA", extra, is_extra_encrypted)]
    fernet, secrets = import_module("airflow.models.crypto").get_fernet(), {}
    for name, value, is_encrypted in stored:
        # What Airflow cannot decrypt, no DAG file has read.
        with suppress(InvalidToken):
            if value:
                secrets[name] = fernet.decrypt(value.encode()).decode() if is_encrypted else value
    return secrets
