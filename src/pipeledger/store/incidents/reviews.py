"""Keeps two reviews from both changing the alerts, without a lock that a dead ticker could leave behind.

Every batch of changes advances a counter, and only from the value that its review last saw. So a review that is
overtaken stops, and one that is killed leaves a state that the next completes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.store import tables
from pipeledger.store.records import read_records, select_for

_TABLE, _REVIEW = tables.reviews, tables.reviews.c
_COUNTER = "generation"


class OvertakenError(Exception):
    """Another process has changed the alerts since this review read them."""


@dataclass(frozen=True)
class LastReview:
    """What a review saw, and the generation that it left."""

    reviewer_key: str
    generation: int
    reviewed_at: datetime | None
    faults_digest: str | None = None
    #: None if it left the SLAs out.
    digest: str | None = None


def current_generation(connection: Connection) -> int:
    return int(connection.execute(select(_REVIEW.generation).where(_REVIEW.reviewer_key == _COUNTER)).scalar_one())


def upgraded_at(connection: Connection) -> datetime | None:
    """Return the time of the last tick before the store had incidents."""
    return connection.execute(select(_REVIEW.reviewed_at).where(_REVIEW.reviewer_key == _COUNTER)).scalar()


def in_turn(generation: int, work: Callable[[Connection], None], connection: Connection) -> None:
    """Do the work if the counter still has this value, and advance it."""
    statement = _TABLE.update().where(_REVIEW.reviewer_key == _COUNTER, _REVIEW.generation == generation)
    if connection.execute(statement.values(generation=generation + 1)).rowcount != 1:
        raise OvertakenError
    work(connection)


def overtake(connection: Connection) -> None:
    """Make every review that is under way start again. Others who do the same wait until this transaction ends."""
    connection.execute(
        _TABLE.update().where(_REVIEW.reviewer_key == _COUNTER).values(generation=_REVIEW.generation + 1)
    )


def last_review(connection: Connection, reviewer_key: str) -> LastReview | None:
    found = read_records(
        connection, LastReview, select_for(LastReview, _TABLE).where(_REVIEW.reviewer_key == reviewer_key)
    )
    return found[0] if found else None


def save_review(review: LastReview, connection: Connection) -> None:
    connection.execute(_TABLE.delete().where(_REVIEW.reviewer_key == review.reviewer_key))
    connection.execute(_TABLE.insert(), vars(review))
