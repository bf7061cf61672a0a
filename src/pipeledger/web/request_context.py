"""What a route is given: the store, the part of it that this user may see, and link builders."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Annotated, TypeVar
from urllib.parse import quote, urlencode

from fastapi import Depends, Query, Request
from sqlalchemy.engine import Connection

from pipeledger.config.settings import Settings
from pipeledger.delivery.backends.protocol import Backend
from pipeledger.delivery.channel import Channel
from pipeledger.model.errors import ConfigError
from pipeledger.model.times import utc_now
from pipeledger.model.urls import store_label
from pipeledger.reports.pipelines import current_faults
from pipeledger.reports.selection import Selection, selection_of_dags
from pipeledger.rules.incidents.model import Finding
from pipeledger.store.database import Store
from pipeledger.web.access import current_user
from pipeledger.web.middleware import own_path

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class RequestContext:
    request: Request
    now: datetime
    project: str | None = None
    env: str | None = None
    owner: str | None = None

    @cached_property
    def channel(self) -> Channel:
        channel: Channel = self.request.app.state.channel()
        return channel

    @property
    def settings(self) -> Settings:
        return self.channel.recorder.settings

    @property
    def store(self) -> Store:
        return store_of(self.channel)

    @property
    def backend(self) -> Backend:
        _ = self.store  # raises if the store is another server, to which calls must not be forwarded
        return self.channel.backend

    @cached_property
    def allowed(self) -> Selection:
        """Everything that this user may see."""
        user, scope = current_user(self.request), self.settings.scope
        if (dag_ids := user.dag_ids) is None:
            return Selection()
        return self.read(lambda connection: selection_of_dags(connection, scope, dag_ids, are_all=user.reads_every_dag))

    @property
    def within(self) -> Selection:
        """What this user may see, narrowed to the project, environment and owner that they chose."""
        return replace(self.allowed, project=self.project, environment=self.env, owner=self.owner)

    @cached_property
    def faults(self) -> list[Finding]:
        """All that is wrong apart from lateness, also where this user may not look."""
        return self.read(lambda connection: current_faults(connection, self.now))

    def read(self, work: Callable[[Connection], _Result]) -> _Result:
        return self.store.read(work)

    def link(self, path: str, /, **parameters: object) -> str:
        """Link to one of our paths, staying in the chosen project and environment."""
        values = {"project": self.project, "env": self.env} | parameters
        query = urlencode({name: value for name, value in values.items() if value not in (None, "")})
        return f"{self.request.scope.get('root_path', '')}{path}{'?' * bool(query)}{query}"

    def here(self, /, **changes: object) -> str:
        """Link to this page with changed parameters, back at page 1 unless `page` is one of them."""
        parameters = {**self.request.query_params, "page": None, **changes}
        return self.link(quote(own_path(self.request)), **parameters)


def store_of(channel: Channel) -> Store:
    if (store := channel.backend.store) is None:
        server = store_label(channel.recorder.settings.store_url)
        raise ConfigError(f"The store is a pipeledger server, which has these pages itself. Open {server}")
    return store


async def _context(
    request: Request,
    project: Annotated[str | None, Query(description="Only this project.")] = None,
    env: Annotated[str | None, Query(description="Only this environment.")] = None,
    # The routes that it narrows describe it themselves.
    owner: Annotated[str, Query(include_in_schema=False, max_length=500)] = "",
) -> RequestContext:
    return RequestContext(request, utc_now(), project or None, env or None, owner.strip() or None)


async def _body(request: Request) -> bytes:
    # The middleware has read it whole. `request.body()` would make a second copy of up to 64 MiB.
    body: bytes = (await request.receive())["body"]
    return body


Context = Annotated[RequestContext, Depends(_context)]
Body = Annotated[bytes, Depends(_body)]
