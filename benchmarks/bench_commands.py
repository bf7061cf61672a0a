"""How long `status` takes to start, the memory of a sync, and redaction's time on awkward text."""

import subprocess
import sys
from datetime import timedelta
from functools import partial

from benchmarks.timing import medians, peak_megabytes, run_events, scratch_home
from pipeledger.model.redaction import Redactor
from pipeledger.model.times import utc_now
from tests.support.past_runs import store

AWKWARD = (
    "a", "password", "password=", "://", "x://a:", "'", "Bearer ", "-----BEGIN PRIVATE KEY-----", '"token": "',
    "token_type=", "secret_santa=", "mysql '", "curl -u ", "IDENTIFIED BY ", "a:@", "%253D", "\\\\n", "Cookie: a=b; ",
)  # fmt: skip


def record(first, last):
    now = utc_now()
    for start in range(first, last, 200):
        ends = ((number, now - timedelta(minutes=30 * number)) for number in range(start, start + 200))
        store(*(run_events(f"p{number % 20}", number, at - timedelta(minutes=1), at) for number, at in ends))


def main():
    with scratch_home() as home:
        pipeledger = [sys.executable, "-m", "pipeledger"]
        record(0, 2_000)
        commands = [sys.executable, "-c", "import sqlalchemy"], [*pipeledger, "status"]
        bare, ours = medians(15, *(partial(subprocess.run, one, check=True, capture_output=True) for one in commands))
        print(
            f"status, start to exit: {1_000 * ours:.0f} ms; import sqlalchemy: {1_000 * bare:.0f} ms; "
            f"ratio {ours / bare:.2f}"
        )

        targets = {"SQLite": f"sqlite:///{home}/copy{{}}.db", "Delta": f"delta://{home}/lake{{}}"}
        small = {name: peak_megabytes([*pipeledger, "sync", "--to", url.format(1)]) for name, url in targets.items()}
        record(2_000, 20_000)
        for name, url in targets.items():
            large = peak_megabytes([*pipeledger, "sync", "--to", url.format(2)])
            print(
                f"sync to {name}: {small[name]:.0f} MB for 2,000 runs, {large:.0f} MB for 20,000; ratio "
                f"{large / small[name]:.2f}"
            )

    redact = Redactor().text
    ratios = []
    for piece in AWKWARD:
        short, long = medians(3, *(partial(redact, piece * (size // len(piece))) for size in (20_000, 200_000)))
        ratios.append((long / short, long))
    print(
        "Redaction of ten times the awkward text: at worst {:.0f} times as long, {:.3f} s for 200 kB".format(
            *max(ratios)
        )
    )


if __name__ == "__main__":
    main()
