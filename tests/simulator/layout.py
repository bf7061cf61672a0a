"""The jobs of a platform, and what each reads and writes."""

from dataclasses import dataclass, replace
from datetime import timedelta

OWNERS = ("finance", "growth", "logistics", "platform")
PERIOD = timedelta(hours=2)
#: Each layer starts this long after the one above it, by when that has ended.
LAYER_GAP = timedelta(minutes=10)
_LAYERS = 5
_REGIONS = ("apac", "emea", "us")


@dataclass(frozen=True)
class Job:
    """A pipeline with its table, or an asset."""

    dataset: str
    #: Assets share their pipelines.
    pipeline: str
    is_asset: bool
    layer: int
    owner: str
    criticality: str | None
    partitions: tuple[str | None, ...]
    #: The datasets that it needs.
    needs: tuple[str, ...]
    #: What it does when one of those is broken: "fails", "waits" or "carries on".
    reaction: str
    minutes: int
    sla: timedelta | None
    sla_subject: str
    counts_rows: bool
    uses_warehouse: bool
    #: A dataset below it that it reads and does not wait for, which makes a cycle.
    feedback: tuple[str, ...] = ()

    @property
    def name(self):
        """The subject of its failures."""
        return self.dataset if self.is_asset else self.pipeline

    @property
    def reads(self):
        return self.needs + self.feedback


class Layout:
    def __init__(self, random):
        jobs = []
        count = random.randint(20, 60)
        for number in range(count):
            jobs.append(_job(random, number, number * _LAYERS // count, jobs))
        last = jobs[-1]
        top = next(job for job in jobs if job.dataset == last.needs[0])
        self.jobs = [replace(job, feedback=(last.dataset,)) if job is top else job for job in jobs]
        #: By either of its names.
        self.job = {name: job for job in self.jobs for name in (job.name, job.dataset)}
        #: The pipelines of assets that have an owner of their own.
        self.job_owners = {f"job_{owner}": owner for owner in OWNERS}

    def parents(self, job):
        return [self.job[name] for name in job.reads]

    def at_or_above(self, job):
        found = [job]
        for below in found:
            found += [parent for parent in self.parents(below) if parent not in found]
        return found

    def below(self, job):
        found = [job]
        for above in found:
            found += [other for other in self.jobs if above.dataset in other.reads and other not in found]
        return found[1:]


def _job(random, number, layer, earlier):
    is_asset = random.random() < 0.35
    dataset = f"{'asset' if is_asset else 'table'}_{number:02}"
    shared = random.choice(["assets", "assets", f"job_{random.choice(OWNERS)}"])
    pipeline = shared if is_asset else f"pipe_{number:02}"
    parents = []
    if layer:
        parents.append(random.choice([job for job in earlier if job.layer == layer - 1]))
        above = [job for job in earlier if job.layer < layer and job not in parents]
        siblings = [job for job in above if set(job.needs) & set(parents[0].needs)]
        if random.random() < 0.4:
            parents.append(random.choice(siblings or above))  # a sibling makes a diamond
    return Job(
        dataset,
        pipeline,
        is_asset,
        layer,
        owner=parents[0].owner if parents and random.random() < 0.5 else random.choice(OWNERS),
        criticality=random.choice([None, None, None, "High", "Low"]),
        partitions=_REGIONS[: random.randint(2, 3)] if is_asset and random.random() < 0.4 else (None,),
        needs=tuple(job.dataset for job in parents),
        reaction=random.choice(["fails", "fails", "waits", "waits", "carries on"]),
        minutes=random.randint(1, 6),
        sla=PERIOD + timedelta(minutes=random.choice([30, 45, 60, 90])) if random.random() < 0.6 else None,
        sla_subject=dataset if is_asset or random.random() < 0.5 else pipeline,
        counts_rows=random.random() < (0.6 if any(job.counts_rows for job in parents) else 0.15),
        uses_warehouse=random.random() < 0.3,
    )
