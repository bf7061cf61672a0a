"""Alerts about a part of the orchestrator, such as a DAG file or a queue, and what each holds back."""

import json
from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model.preparation import Scope
from pipeledger.rules.incidents.model import OBSTACLES
from pipeledger.store import tables


@dataclass(frozen=True)
class HeldSubject:
    type: str
    name: str
    key: str


def parse_held(held_json: str | None) -> tuple[HeldSubject, ...]:
    return tuple(HeldSubject(*entry) for entry in json.loads(held_json or "[]"))


def parts_holding_only(connection: Connection, scope: Scope, keys: Collection[str], *, are_all: bool) -> set[str]:
    """Return the DAG files and queues that have held back nothing but these subjects.

    One that has held nothing, such as a file that never loaded, is included only if these `are_all` the DAGs.
    """
    alert = tables.alerts.c
    query = select(alert.subject_key, alert.held_json).where(
        alert.kind.in_(OBSTACLES), alert.project == scope.project, alert.environment == scope.environment
    )
    own: set[str] = set()
    others: set[str] = set()
    for key, held_json in connection.execute(query):
        held = parse_held(held_json)
        is_own = all(one.key in keys for one in held) if held else are_all
        (own if is_own else others).add(key)
    return own - others
