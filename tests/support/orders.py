"""Delivers the same events in every order, which must give the same rows."""

from itertools import permutations

from pipeledger import Ledger
from tests.support.cli import cli
from tests.support.comparing import settled
from tests.support.sql import query


def rows(url, statement):
    return [tuple(row.values()) for row in query(url, statement)]


def in_every_order(tmp_path, *parts):
    results = []
    for number, order in enumerate(permutations(parts)):
        with Ledger(url := f"sqlite:///{tmp_path}/{number}.db") as ledger:
            for part in order:
                part(url) if callable(part) else ledger.ingest(part)
        results.append(settled(url))
    assert all(result == results[0] for result in results)
    assert cli("verify", "--db", url).code == 0
    return url
