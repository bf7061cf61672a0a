"""Recording one more instance of a mapped node that writes, after 10,000 and after 1,000."""

from contextlib import ExitStack
from functools import partial
from itertools import count

from benchmarks.timing import engines, medians, scratch_home
from tests.support.mapped_runs import CONFIG, SHAPES, MappedRun
from tests.support.past_runs import ago, open_channel
from tests.support.sql import column

SIZES = (1_000, 10_000)
ROUNDS = 40


def compare(new_store, shape):
    """Return the seconds that one more instance takes at each size."""
    run, urls, works = MappedRun("orders", shape, ago(hours=1)), [new_store() for _ in SIZES], []

    def one_more(channel, numbers):
        channel.deliver_directly([run.instance(next(numbers))])

    with ExitStack() as stack:
        for size, url in zip(SIZES, urls, strict=True):
            channel = stack.enter_context(open_channel(url))
            channel.deliver_directly([*run.opening(), *map(run.instance, range(size))])
            works.append(partial(one_more, channel, count(size)))
        times = medians(ROUNDS, *works)
    for size, url in zip(SIZES, urls, strict=True):
        assert column(url, "SELECT count(*) FROM meta_node_runs") == [size + ROUNDS]
    return times


def main():
    print(f"{'One more mapped node, ms':40}{SIZES[0]:8,}{SIZES[1]:8,}{'ratio':>8}")
    with scratch_home() as home, engines(home) as stores:
        (home / "pipeledger.yaml").write_text(CONFIG)
        for engine, new_store in stores.items():
            for title, shape in SHAPES.items():
                few, many = compare(new_store, shape)
                print(f"{f'{engine}, {title}':40}{few * 1e3:8.1f}{many * 1e3:8.1f}{many / few:8.2f}", flush=True)


if __name__ == "__main__":
    main()
