"""The user who sent a request, and the scopes that they have."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from fastapi import Depends, HTTPException, Request

#: Only PIPELEDGER_TOKEN has this scope, which includes all the others.
FULL = "full"


@dataclass(frozen=True)
class User:
    scopes: frozenset[str]
    #: The only Airflow DAGs that they may see. None means the whole ledger.
    dag_ids: frozenset[str] | None = None
    can_sign_out: bool = False
    #: `dag_ids` is all that their Airflow has, so they may also see what is its own and no DAG's.
    reads_every_dag: bool = False
    token_name: str | None = None
    #: Their name in Airflow. It goes on record for what they do.
    name: str | None = None
    #: Returns this user with the DAGs that they may edit, in place of those that they may read.
    as_editor: Callable[[], "User"] | None = None

    def has_scope(self, scope: str) -> bool:
        return bool({scope, FULL} & self.scopes)


#: Authenticates a request: returns its user, or raises HTTPException.
Guard = Callable[[Request], Awaitable[User]]


def current_user(request: Request) -> User:
    user: User = request.state.pipeledger_user
    return user


def require_scope(scope: str) -> Any:
    """Return a router dependency that rejects a token without this scope."""

    async def check(request: Request) -> None:
        if not current_user(request).has_scope(scope):
            wanted = "the server's PIPELEDGER_TOKEN" if scope == FULL else f"a token with the {scope} scope"
            raise HTTPException(403, f"This needs {wanted}.")

    return Depends(check)
