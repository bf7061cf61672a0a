"""A Spark application always ends COMPLETE, so its jobs say whether it failed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime

from pipeledger.model.ids import DatasetId
from pipeledger.model.times import EARLIEST
from pipeledger.rules.openlineage.jobs import Job

#: A dataset and what is done to it, since a drop makes no failed write good. Or a job's name.
_Work = tuple[DatasetId, str] | str


def with_verdicts(jobs: Sequence[Job]) -> list[Job]:
    """Fail each completed application that has a failed job which no later one made good."""
    troubled = troubled_applications(jobs)
    children = defaultdict(list)
    for job in jobs:
        if job.id[1] in troubled:
            children[job.id[1]].append(job)
    causes = {run_id: cause for run_id, own in children.items() if (cause := _first_lasting_failure(own))}
    return [
        replace(job, has_failed_child=True, failure=causes[job.run_id].failure)
        if job.run_id in causes and job.is_completed_application
        else job
        for job in jobs
    ]


def troubled_applications(jobs: Iterable[Job]) -> set[str]:
    """Return the run ids of the completed applications in which a job failed. All their jobs bear on the verdict."""
    applications, parents = set(), set()
    for job in jobs:
        if job.is_completed_application:
            applications.add(job.run_id)
        if job.ending == "FAIL":
            parents.add(job.id[1])
    return applications & parents


def _first_lasting_failure(jobs: Sequence[Job]) -> Job | None:
    redone_at: dict[_Work, datetime] = {}
    for job in jobs:
        if job.ending == "COMPLETE":
            redone_at |= dict.fromkeys([job.name, *_work(job)], job.first_at)

    def lasts(job: Job) -> bool:
        return any(redone_at.get(work, EARLIEST) < (job.ended_at or job.last_at) for work in _work(job))

    failed = (job for job in jobs if job.ending == "FAIL" and lasts(job))
    return min(failed, key=lambda job: (job.ended_at, job.id), default=None)


def _work(job: Job) -> Sequence[_Work]:
    """Return what a retry must do again. Spark gives one name to writes of different tables, so outputs come first."""
    return [(output.dataset, output.kind) for output in job.detail.outputs] or [job.name]
