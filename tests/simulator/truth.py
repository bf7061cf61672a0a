"""What is wrong at a moment, going by the reports that have reached the ledger."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta

from tests.simulator.layout import Job
from tests.simulator.routes import Labels

FAILURE, BREACH, CHECK, ANOMALY, RISK = "run_failure", "sla_breach", "check_failed", "volume_anomaly", "sla_at_risk"
_RETRY_WAIT = timedelta(minutes=15)
_BASELINE_WRITES = 5


@dataclass(frozen=True)
class Problem:
    kind: str
    subject: str
    partition: str | None
    job: Job
    #: The runs that have shown it, without a break.
    runs: tuple = ()
    #: False where the ledger may still keep quiet.
    is_owed: bool = True
    is_warning_check: bool = False

    @property
    def key(self):
        return self.kind, self.subject, self.partition

    def __str__(self):
        return f"{self.kind} of {self.subject}" + (f"[{self.partition}]" if self.partition else "")


class Truth:
    def __init__(self, layout):
        self._layout = layout
        self._runs = defaultdict(list)
        self._arrived_at = {}
        self._started = []
        self.now = None
        self.problems = []
        #: When each (kind, subject) began to be wrong.
        self.onsets = defaultdict(list)

    def advance(self, step):
        self.now, before = step.at, {problem.key for problem in self.problems}
        self._started += step.started
        for run in step.finished:
            if run.number not in self._arrived_at:
                self._arrived_at[run.number] = step.at
                self._runs[run.job.name].append(run)
        self.problems = [problem for job in self._layout.jobs for problem in self._problems_of(job)]
        for kind, subject, _ in {problem.key for problem in self.problems} - before:
            self.onsets[kind, subject].append(step.at)

    def runs_of(self, job):
        return sorted((run for run in self._runs[job.name] if run.end <= self.now), key=lambda run: run.end)

    def reported_since(self, job, moment):
        return sum(self._arrived_at[run.number] > moment for run in self._runs[job.name])

    def is_running(self, job):
        return any(run.job is job and run.number not in self._arrived_at for run in self._started)

    def has_future_run(self, job):
        return any(run.end > self.now for run in self._runs[job.name])

    def failed_or_breached(self, subject):
        """A failure that waits for its retry counts: it is not told yet, and nothing may call it recovered."""
        wrong = (one for one in self.problems if one.kind in (FAILURE, BREACH))
        return next((problem for problem in wrong if problem.subject == subject), None)

    def labels(self, kind, subject, is_warning_check=False):
        job = self._layout.job[subject]
        if subject != job.dataset:
            return Labels(kind, (job.owner,), job.criticality, subject, None)
        if kind == FAILURE:
            owners = job.owner, self._layout.job_owners.get(job.pipeline, job.owner)
            return Labels(kind, owners, job.criticality, job.pipeline, subject)
        return Labels(kind, (job.owner,), job.criticality, None, subject, is_warning_check)

    def _problems_of(self, job):
        runs = self.runs_of(job)
        if job.sla and self.now > max(run.end for run in runs if not run.error) + job.sla:
            yield Problem(BREACH, job.sla_subject, None, job)
        for partition in job.partitions:
            own = [run for run in runs if run.partition == partition]
            writes = [run for run in own if not run.error]
            if failed := _streak(own, lambda run: run.error):
                has_waited = self.now - self._arrived_at[failed[-1].number] > _RETRY_WAIT
                is_owed = has_waited or not all(run.will_retry for run in failed)
                yield Problem(FAILURE, job.name, partition, job, failed, is_owed)
            for level in ("error", "warning"):
                if failed := _streak(writes, lambda run, level=level: level in run.failed_checks):
                    yield Problem(CHECK, job.dataset, partition, job, failed, is_warning_check=level == "warning")
            if shrunk := _streak(writes, lambda run: run.is_shrunk):
                # A level that lasts or returns is accepted, so only the first drop is certain to be an anomaly.
                is_first = sum(run.is_shrunk for run in writes) == 1 and len(writes) > _BASELINE_WRITES
                yield Problem(ANOMALY, job.dataset, partition, job, shrunk, is_first)


def _streak(runs, is_bad):
    last_good = max((index for index, run in enumerate(runs) if not is_bad(run)), default=-1)
    return tuple(runs[last_good + 1 :])
