"""Records runs of a shared pipeline and of its own, through the delta provider."""

import sys

from pipeledger import Ledger

with Ledger() as ledger:
    for number in range(6):
        for pipeline in ("shared", f"own_{sys.argv[1]}"):
            with ledger.run(pipeline) as run, run.node("load") as node:
                node.output("gold.sales", rows=10)
        if number % 2:
            ledger.flush(300)
