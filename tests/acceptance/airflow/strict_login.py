"""Airflow 3's own login, but with one DAG that the user "limited" may not read."""

from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class StrictLogin(SimpleAuthManager):
    def is_authorized_dag(self, *, method, user, access_entity=None, details=None):
        if user.username == "limited" and details and details.id == "succeeds":
            return False
        return super().is_authorized_dag(method=method, user=user, access_entity=access_entity, details=details)
