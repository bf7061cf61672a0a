"""Airflow 3's own login, but the user "limited" may not read the DAGs in HIDDEN_DAGS, or else `succeeds`."""

import os

from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class StrictLogin(SimpleAuthManager):
    def is_authorized_dag(self, *, method, user, access_entity=None, details=None):
        if user.username == "limited" and details and details.id in os.environ.get("HIDDEN_DAGS", "succeeds").split():
            return False
        return super().is_authorized_dag(method=method, user=user, access_entity=access_entity, details=details)
