"""One source table that feeds forty marts."""

from tests.support.past_runs import flow, past_run

MARTS = [f"mart.t{number:02}" for number in range(40)]


def extract(ended_at, error=None, rows=1_000):
    return past_run("extract", ended_at, error=error, detail=flow(outputs=["raw.orders"], rows=rows))


def build(ended_at, marts=MARTS):
    return [
        event for name in marts for event in past_run(f"build {name}", ended_at, detail=flow(["raw.orders"], [name]))
    ]
