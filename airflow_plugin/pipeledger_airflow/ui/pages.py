"""Airflow 3: every page. A user sees only the DAGs that they may read, and responds only for those they may edit."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal
from urllib.parse import urlsplit

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.core_api import security
from airflow.configuration import conf
from airflow.models.dag import DagModel
from airflow.utils.session import create_session
from fastapi import FastAPI, HTTPException, Request
from sqlalchemy import select
from starlette.concurrency import run_in_threadpool

from pipeledger.delivery.reloading import ReloadingChannel
from pipeledger.web import stored_token
from pipeledger.web.access import User
from pipeledger.web.app import pages_app
from pipeledger_airflow.options import airflow_options
from pipeledger_airflow.versions import RELEASE, mask_secrets

_COOKIE = "_token"
# Their UI moves the token from that cookie to the browser's storage.
_STORES_TOKEN = RELEASE < (3, 1, 1)
# Whether they may respond to one incident is decided by the DAGs that they may edit.
_SCOPES = frozenset(["read", "respond"])


def build_pages() -> FastAPI:
    url = conf.get("api", "base_url", fallback="") or ""
    login = f"{urlsplit(url).path.rstrip('/')}/api/v2/auth/login"
    channels = ReloadingChannel(airflow_options(), mask_secrets)
    return pages_app(channels.refresh, _authenticate, login, stores_token=_STORES_TOKEN, host_url=url)


async def _authenticate(request: Request) -> User:
    """Return the signed-in user. Airflow itself leaves a plugin's routes open to anyone."""
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    token = bearer if scheme.lower() == "bearer" else request.cookies.get(_COOKIE)
    if _STORES_TOKEN and not (token := token or request.cookies.get(stored_token.COOKIE)):
        raise stored_token.TokenNotSentError
    resolve: Any = getattr(security, "resolve_user_from_token", security.get_user)
    try:
        user = await resolve(token)
    except HTTPException:
        raise HTTPException(401, "Sign in to Airflow.") from None
    reader = await run_in_threadpool(_access_of, user, "GET")
    return replace(reader, name=user.get_name(), as_editor=partial(_access_of, user, "PUT"))


def _access_of(user: Any, method: Literal["GET", "PUT"]) -> User:
    manager = get_auth_manager()
    with create_session() as session:
        every_dag = set(session.scalars(select(DagModel.dag_id)))
    dag_ids = frozenset(manager.get_authorized_dag_ids(user=user, method=method))
    reads_every_dag = every_dag <= dag_ids
    # Auth managers name no admin. Whoever may also change Airflow's connections can reach the store anyway.
    if reads_every_dag and manager.is_authorized_connection(method="PUT", user=user):
        return User(_SCOPES)
    return User(_SCOPES, dag_ids, reads_every_dag=reads_every_dag and bool(dag_ids))
