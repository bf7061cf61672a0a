"""Scores the volume rule on generated series: python -m benchmarks.bench_anomalies [--series N] [--seed N]"""

import argparse
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from benchmarks.volume_series import KINDS, SETTLING, generate
from pipeledger.rules.anomalies.volume.series import SENSITIVITIES, Series


@dataclass(frozen=True)
class Score:
    collapses_found: float
    triplings_found: float
    false_flags: float
    loads: int


def score(kind: str, seeds: Iterable[int], days: int = 180) -> Score:
    seen: Counter[str | None] = Counter()
    flagged: Counter[str | None] = Counter()
    for seed in seeds:
        generated = generate(kind, seed, days)
        series = Series(generated.times, generated.counts, SENSITIVITIES["medium"])
        for index, (at, rows) in enumerate(zip(generated.times, generated.counts, strict=True)):
            if at - generated.times[0] >= SETTLING:
                band, fault = series.band(index), generated.planted.get(index)
                seen[fault] += 1
                flagged[fault] += band is not None and rows not in band
    rates = [flagged[fault] / max(1, seen[fault]) for fault in ("collapse", "tripling", None)]
    return Score(rates[0], rates[1], rates[2], seen.total())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=100, help="series of each daily kind")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    print(f"{'kind':20}{'loads':>8}{'collapses':>11}{'triplings':>11}{'false flags':>13}{'ms a load':>11}")
    for kind in KINDS:
        count = max(1, options.series // 24) if kind == "hourly" else options.series
        started = time.process_time()
        found = score(kind, range(options.seed, options.seed + count))
        cost = 1_000 * (time.process_time() - started) / found.loads
        print(
            f"{kind:20}{found.loads:8,}{found.collapses_found:11.1%}{found.triplings_found:11.1%}"
            f"{found.false_flags:13.2%}{cost:11.2f}"
        )


if __name__ == "__main__":
    main()
