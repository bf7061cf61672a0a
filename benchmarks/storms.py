"""The shapes of lineage in which a storm is measured. Each pipeline and each table has an SLA."""

from dataclasses import dataclass
from datetime import timedelta
from random import Random

from tests.support.past_runs import flow, past_run

SOURCE = "p_source"
_LAYERS, _DEPTH = 14, 500


@dataclass(frozen=True)
class Job:
    name: str
    layer: int = 0
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()


_SOURCE_JOB = Job(SOURCE, writes=("t_raw",))


def fan(slas):
    return [_SOURCE_JOB, *(Job(f"p{one}", 1, ("t_raw",), _tables(one, 9)) for one in range(slas // 10))]


def layers(slas):
    """Each pipeline reads three tables of the layer above, and writes four."""
    random, jobs, above = Random(1), [_SOURCE_JOB], ["t_raw"]
    for layer in range(1, _LAYERS + 1):
        names = [f"{layer}_{one}" for one in range(round(slas / 5 / _LAYERS))]
        row = [Job(f"p{name}", layer, tuple(sorted({*random.choices(above, k=3)})), _tables(name, 4)) for name in names]
        jobs, above = jobs + row, [table for job in row for table in job.writes]
    return jobs


def chain(slas):
    jobs = [_SOURCE_JOB]
    for layer in range(1, _DEPTH + 1):
        jobs.append(Job(f"p{layer}", layer, jobs[-1].writes[:1], _tables(layer, max(slas // _DEPTH - 1, 1))))
    return jobs


def unrelated(slas):
    return [Job(SOURCE), *(Job(f"p{one}") for one in range(slas - 1))]


SHAPES = {shape.__name__: shape for shape in (fan, layers, chain, unrelated)}


def successes(jobs, started_at):
    """Yield the events of one run of each job, after those that it reads."""
    for job in jobs:
        ended_at = started_at + timedelta(seconds=2 * job.layer + 1)
        yield from past_run(job.name, ended_at, minutes=1 / 60, detail=flow(job.reads, job.writes))


def _tables(name, count):
    return tuple(f"t{name}_{one}" for one in range(count))
