"""Loads of one table, and what the gate and the tick make of them."""

from contextlib import closing

from pipeledger import Ledger
from pipeledger.delivery.gate import check_gate
from pipeledger.model.gates import GateRequest
from tests.support.cli import cli
from tests.support.past_runs import flow, past_run


def write(when, rows, columns=None, *, table="silver.orders", **run):
    return past_run("clean", when, detail=flow(["bronze.orders"], [table], rows=rows, columns=columns), **run)


def gate(name="silver.orders", url=None, **request):
    with closing(Ledger(url)) as ledger:
        return check_gate(ledger._channels.current, GateRequest(name, **request), 20)


def flagged():
    """Return the counts of the anomalies, oldest first."""
    return [one["observed"] for one in reversed(cli("anomalies", "--json").json)]
