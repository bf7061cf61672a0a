"""Airflow 3: every page, showing a user only the DAGs that they may read."""

from urllib.parse import urlsplit

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.core_api.security import resolve_user_from_token
from airflow.configuration import conf
from fastapi import FastAPI, HTTPException, Request
from starlette.concurrency import run_in_threadpool

from pipeledger.delivery.reloading import ReloadingChannel
from pipeledger.web.access import User
from pipeledger.web.app import pages_app
from pipeledger_airflow.options import airflow_options
from pipeledger_airflow.versions import mask_secrets

_COOKIE = "_token"


def build_pages() -> FastAPI:
    base = urlsplit(conf.get("api", "base_url", fallback="") or "").path.rstrip("/")
    channels = ReloadingChannel(airflow_options(), mask_secrets)
    return pages_app(channels.refresh, _authenticate, f"{base}/api/v2/auth/login")


async def _authenticate(request: Request) -> User:
    """Return the signed-in user and their DAGs. Airflow itself leaves a plugin's routes open to anyone."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    try:
        user = await resolve_user_from_token(token if scheme.lower() == "bearer" else request.cookies.get(_COOKIE))
    except HTTPException:
        raise HTTPException(401, "Sign in to Airflow.") from None
    dag_ids = await run_in_threadpool(lambda: get_auth_manager().get_authorized_dag_ids(user=user))
    return User(frozenset(["read"]), frozenset(dag_ids))
