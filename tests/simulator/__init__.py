"""A seeded model of a data platform that drives a real ledger, and checks its messages against what was true.

Only `driver` and `reports` import the product. Run it with `python -m tests.simulator --seeds 0:20`.
"""
