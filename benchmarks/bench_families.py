"""One more OpenLineage child, its events sent one by one, in a family of 200 children and in one of 2,000."""

import sys
from contextlib import ExitStack
from functools import partial
from itertools import count

from benchmarks.timing import engines, medians, scratch_home
from pipeledger import Ledger
from tests.support.families import GROWING_SHAPES, SHAPES

SIZES = (200, 2_000)
ROUNDS = 15
ALL_SHAPES = SHAPES | GROWING_SHAPES


def add_children(ledger, shape, numbers):
    # Two, since a shape may alternate.
    for one in (*shape.child(next(numbers)), *shape.child(next(numbers))):
        ledger.ingest(one)


def measure(new_store, shape):
    with ExitStack() as stack:
        works = []
        for size in SIZES:
            ledger = stack.enter_context(Ledger(new_store()))
            ledger.ingest(shape.events(0, size))
            works.append(partial(add_children, ledger, shape, count(size)))
        return [seconds / 2 for seconds in medians(ROUNDS, *works)]


def main(names):
    print(f"| Engine | Children | With {SIZES[0]:,} | With {SIZES[1]:,} | Ratio |\n|---|---|---|---|---|")
    with scratch_home() as folder, engines(folder) as stores:
        for engine, new_store in stores.items():
            for name in names:
                small, large = measure(new_store, ALL_SHAPES[name])
                print(
                    f"| {engine} | {name} | {small * 1e3:.0f} ms | {large * 1e3:.0f} ms | {large / small:.2f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main(sys.argv[1:] or ALL_SHAPES)
