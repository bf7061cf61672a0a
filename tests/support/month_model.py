"""Seeded histories, and what a month's report must say of them, worked out ten minutes at a time.

It shares no code with the report. Times are counts of ten-minute slots from the first of October 2026.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import groupby
from random import Random

from pipeledger.model.events import AttemptReported, Detail, Outcome, RunFinished
from pipeledger.model.failures import failure_from_text
from pipeledger.model.ids import PipelineId, RunKey
from tests.support.past_runs import flow

ORIGIN, SLOT = datetime(2026, 10, 1, tzinfo=UTC), timedelta(minutes=10)
HOUR, DAY = 6, 144
NOVEMBER, DECEMBER = range(31 * DAY, 61 * DAY), range(61 * DAY, 92 * DAY)
#: A slot costs a dollar.
RATE = 6
_DEADLINE = 9 * HOUR
_OWNERS = (["ana"], ["bo"], ["ana", "cy"])
_ERRORS = ("Timed out after {} seconds", "Row {} has no key", "Disk full")


def moment(slot):
    return ORIGIN + slot * SLOT


@dataclass
class Try:
    node: str
    number: int
    start: int
    end: int
    error: str | None


@dataclass
class Run:
    pipeline: "Pipeline" = field(repr=False)
    start: int
    tries: list[Try]
    #: Who owned its pipeline when it was recorded.
    owners: list[str] = field(default_factory=list)

    @property
    def end(self):
        return self.tries[-1].end

    @property
    def succeeded(self):
        return self.tries[-1].error is None

    def events(self):
        key = RunKey(PipelineId(self.pipeline.name), "python", str(self.start))
        for one in self.tries:
            outcome = Outcome("FAILURE" if one.error else "SUCCESS", "done", moment(one.start), moment(one.end))
            failure = one.error and failure_from_text("OSError", one.error.format(one.start), None)
            detail = flow([], [f"{self.pipeline.name}_table"]) if one.node == "load" else Detail()
            ended_at = moment(one.end)
            yield AttemptReported(key, one.node, one.number, "orchestrator", ended_at, outcome, None, failure, detail)
        status = "SUCCESS" if self.succeeded else "FAILURE"
        yield RunFinished(key, status, "done", moment(self.start), moment(self.end), moment(self.end))


@dataclass
class Pipeline:
    name: str
    #: In slots. None for a deadline at nine.
    max_age: int | None
    is_on_table: bool
    first_owners: list[str]
    later_owners: list[str]
    excuses: list[range]
    runs: list[Run] = field(default_factory=list)

    @property
    def subject(self):
        return f"{self.name}_table" if self.is_on_table else self.name


class History:
    def __init__(self, seed):
        random = Random(seed)
        self.now = random.randrange(62 * DAY, 66 * DAY)
        self.declared = random.choice([random.randrange(33 * DAY, 45 * DAY), self.now - 1])
        self.handover = random.randrange(self.declared, self.now)
        self.pipelines = [_pipeline(random, f"p{number}", self.now) for number in range(5)]
        #: When runs are delivered and a tick follows.
        self.visits = sorted({self.declared, self.handover, *random.choices(range(self.declared, self.now), k=3)})

    def config(self, slot):
        config = {"system": {"cost_per_compute_hour": RATE}, "pipelines": [], "datasets": []}
        for one in self.pipelines:
            owner = {"owner": ", ".join(self.owners(one, slot))}
            sla = {"freshness_sla": f"{one.max_age * 10}m"} if one.max_age else {"due_by": "09:00"}
            config["pipelines"].append({"pipeline": one.name} | owner | ({} if one.is_on_table else sla))
            config["datasets"] += [{"dataset": one.subject} | owner | sla] * one.is_on_table
        return config

    def owners(self, pipeline, slot):
        return pipeline.later_owners if max(slot, self.declared) >= self.handover else pipeline.first_owners

    def measured(self, pipeline):
        first = pipeline.runs[0]
        return range(first.end if pipeline.is_on_table else first.start, self.now)

    def late_slots(self, pipeline):
        ends, last = {run.end for run in pipeline.runs if run.succeeded}, None
        for slot in self.measured(pipeline):
            last = slot if slot in ends else last
            # The day of the last deadline needs a success.
            fresh_from = slot - pipeline.max_age + 1 if pipeline.max_age else (slot - _DEADLINE) // DAY * DAY
            if last is not None and last < fresh_from:
                yield slot

    def misses(self, pipeline):
        for _, pairs in groupby(enumerate(self.late_slots(pipeline)), key=lambda pair: pair[1] - pair[0]):
            yield [slot for _, slot in pairs]

    def sla_figures(self, pipeline, month, team=None):
        def counts(slot):
            return slot in month and (team is None or team in self.owners(pipeline, slot))

        def unexcused(slots):
            return [slot for slot in slots if not any(slot in excuse for excuse in pipeline.excuses)]

        # A day counts for a team whose time ends at its first instant, and so does the present.
        slots = [*self.measured(pipeline), self.now]
        days = {slot // DAY for slot in slots if counts(slot) or (slot in month and counts(slot - 1))}
        misses = [[slot for slot in miss if counts(slot)] for miss in self.misses(pipeline)]
        late = [slot for miss in misses for slot in miss]
        return Counter(
            slas=bool(days),
            slas_missed=bool(unexcused(late)),
            days=len(days),
            days_met=len(days - {slot // DAY for slot in unexcused(late)}),
            days_before_declared=sum(day < self.declared // DAY for day in days),
            misses=sum(bool(unexcused(miss)) for miss in misses),
            minutes_late=10 * len(late),
            excused_minutes=10 * (len(late) - len(unexcused(late))),
        )

    def runs(self, month, team=None):
        every = (run for one in self.pipelines for run in one.runs)
        return [run for run in every if run.end in month and (team is None or team in run.owners)]

    def errors(self, month, team=None):
        errors = (one.error for run in self.runs(month, team) for one in run.tries)
        return Counter(error.format("<n>") for error in errors if error)

    def flaky_tasks(self, month):
        found = defaultdict(Counter)
        for run in self.runs(month):
            for node, group in groupby(run.tries, key=lambda one: one.node):
                *failed, last = group
                mended = [] if last.error else failed
                lost_ms = sum(one.end - one.start for one in mended) * 600_000
                found[run.pipeline.name, node].update(
                    runs=1, flaky_runs=bool(mended), failed_tries=len(mended), lost_ms=lost_ms
                )
        return {task: dict(figures) for task, figures in found.items() if figures["flaky_runs"]}


def cost_figures(runs):
    slots = sum(run.end - run.start for run in runs)
    queued = slots - sum(one.end - one.start for run in runs for one in run.tries)
    times = {"duration_ms": slots * 600_000, "queued_ms": queued * 600_000}
    return {"runs": len(runs), "cost_usd": slots, "queued_cost_usd": queued} | times


def asset_costs(runs):
    costs = Counter()
    for run in (run for run in runs if run.succeeded):
        costs[f"{run.pipeline.name}_table"] += run.tries[-1].end - run.tries[-1].start
    return dict(costs)


def _pipeline(random, name, now):
    starts = (random.randrange(NOVEMBER[0] - DAY, now - DAY) for _ in range(random.randrange(3)))
    excuses = [range(start, min(now - 1, start + random.randrange(1, 3 * DAY))) for start in starts]
    max_age = random.choice([None, None, 26 * HOUR, 40 * HOUR, 200 * HOUR])
    pipeline = Pipeline(name, max_age, random.random() < 0.4, *random.choices(_OWNERS, k=2), excuses)
    first_day, last_day = random.randrange(25, 33), random.choice([58, 99, 99])
    for day in range(first_day, min(last_day, now // DAY + 1)):
        is_first = day == first_day
        start = day * DAY + random.randrange(HOUR, 12 * HOUR if random.random() < 0.2 and not is_first else 5 * HOUR)
        run = Run(pipeline, start, list(_tries(random, start, may_fail=not is_first)))
        if run.end < now - 1 and (is_first or random.random() < 0.9):
            pipeline.runs.append(run)
    return pipeline


def _tries(random, clock, *, may_fail):
    for node in ("extract", "load"):
        for number in (1, 2, 3):
            start = clock + random.randrange(3)
            clock, fails = start + random.randint(1, 4), may_fail and random.random() < 0.3
            yield Try(node, number, start, clock, random.choice(_ERRORS) if fails else None)
            if not fails:
                break
        else:
            return
