"""The owners that the store knows, and the one that a user typed."""

from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import func, select
from sqlalchemy.engine import Connection

from pipeledger.model.errors import UnknownNameError, did_you_mean
from pipeledger.model.owners import join_owners, split_owners
from pipeledger.model.search import alphabetical, folded
from pipeledger.reports.selection import Selection
from pipeledger.store import tables
from pipeledger.store.records import read_tuples_in

_OWNER = tables.owners.c


def list_owners(connection: Connection, within: Selection) -> list[str]:
    """Return the owners of the selected pipelines and datasets, each in one spelling."""
    query = select(func.min(_OWNER.owner)).where(*within.conditions(tables.owners, "subject_key"))
    return sorted(connection.execute(query.group_by(_OWNER.owner_key)).scalars(), key=alphabetical)


def find_owner(connection: Connection, typed: str) -> str:
    """Return an owner as the store spells it. One who now owns nothing may still have alerts and days of SLAs."""
    known = {owner.lower(): owner for owner in list_owners(connection, Selection())}
    wanted = split_owners(typed.lower())
    if not known.keys() >= set(wanted):
        for table in (tables.sla_terms, tables.alerts):
            texts = connection.execute(select(table.c.owner).distinct()).scalars()
            known = {owner.lower(): owner for text in texts for owner in split_owners(text)} | known
    wanted = [owner if owner in known else _accented(owner, known) for owner in wanted]
    if not wanted or not known.keys() >= set(wanted):
        raise UnknownNameError(f'Nothing has the owner "{typed[:200]}".', did_you_mean(typed, list(known.values())))
    return ", ".join(known[owner] for owner in wanted)


def _accented(typed: str, known: Iterable[str]) -> str:
    """Return the one owner that differs only in accents, if there is one."""
    alike = [owner for owner in known if folded(owner) == folded(typed)]
    return alike[0] if len(alike) == 1 else typed


def current_owners(connection: Connection, keys: Iterable[str]) -> dict[str, str | None]:
    """Return the owners that these subjects have now. They stand in wherever none was recorded."""
    found = defaultdict(list)
    for key, owner in read_tuples_in(connection, select(_OWNER.subject_key, _OWNER.owner), _OWNER.subject_key, keys):
        found[key].append(owner)
    return {key: join_owners(owners) for key, owners in found.items()}
