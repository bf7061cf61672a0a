"""Families of OpenLineage runs: the usual shapes at any size, and random ones with everything that can go wrong."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from uuid import NAMESPACE_URL, uuid5

from pipeledger.model.checks import failed_checks
from pipeledger.model.events import (
    AirflowContext,
    Ancestor,
    AttemptReported,
    CheckResult,
    Detail,
    Failure,
    LineageReported,
    Output,
)
from pipeledger.model.ids import DatasetId, PipelineId, RunKey
from tests.support.openlineage import event, table

BEGAN = datetime.now(UTC).replace(microsecond=0) - timedelta(days=1)
_DAG_RUN = {"dag_id": "etl", "run_id": "manual_1", "clear_number": 0}


def _event(state, second, job, parent=None, inputs=(), outputs=(), root=None, **facets):
    """`job`, `parent` and `root` are names, each with an optional #number that tells its runs apart."""

    def named(one):
        return one and (one.partition("#")[0], str(uuid5(NAMESPACE_URL, one)))

    datasets = [table(name) for name in inputs], [table(name, 5) for name in outputs]
    made = event(state, 0, *named(job), named(parent), *datasets, named(root), **facets)
    return made | {"eventTime": (BEGAN + timedelta(seconds=second)).isoformat()}


def _run(number, *arguments, ending="COMPLETE", **facets):
    return [_event(state, 3 * number + late, *arguments, **facets) for late, state in ((1, "START"), (2, ending))]


def _task(name, **instance):
    return {"airflow": {"dagRun": _DAG_RUN, "task": {"task_id": name}, "taskInstance": {"try_number": 1} | instance}}


def _step(number):
    return _run(number, f"app.step{number}", "app", ["a"], ["t"])


def _model(number):
    return _run(number, f"app.model{number}", "app", [f"t{number // 2}"], [f"t{number + 1}"])


def _action(number, parent="app", **facets):
    return _run(number, f"app.insert#{number}", parent, ["a"], ["t"], **facets)


def _grandchild(number):
    (start, end), inner = _run(number, f"app.stage#{number}", "app"), _action(number, f"app.stage#{number}")
    return [start, *inner, end] if number % 2 else [*inner, start, end]


def _mapped(number):
    return _run(number, f"etl.load#{number}", "etl", ["a"], ["t"], **_task("load", map_index=number))


@dataclass(frozen=True)
class Shape:
    first_events: list
    #: Gives the events of the child with a number.
    child: object

    def events(self, start, stop):
        return [*(() if start else self.first_events), *(one for n in range(start, stop) for one in self.child(n))]


_APP = [_event("START", 0, "app")]
_ENDED = [*_APP, _event("COMPLETE", 50_000, "app")]
_DAG = [_event("START", 0, "etl", airflowDagRun={"dagRun": _DAG_RUN})]
_SUBMIT = [*_DAG, _event("START", 0, "etl.submit", "etl", **_task("submit")), _event("START", 0, "app", "etl.submit")]
_SPARK = {"processing_engine": {"name": "spark"}}
_SPARK_ENDED = [_event("START", 0, "app", **_SPARK), _event("COMPLETE", 50_000, "app", **_SPARK)]
_AFTER_FAILED_APP = [
    _event("START", 0, "job"),
    *_run(0, "first", "job", **_SPARK),
    *_run(0, "first.insert", "first", ending="FAIL"),
    _event("START", 3, "app", "job", **_SPARK),
]
_DAGSTER = [_event("START", 0, "job"), _event("START", 0, "app", "job")]

SHAPES = {
    "distinct names": Shape(_APP, _step),
    "distinct names and outputs": Shape(_APP, _model),
    "one name": Shape(_APP, _action),
    "retries": Shape(_APP, lambda number: _action(number, ending="FAIL")),
    "grandchildren": Shape(_APP, _grandchild),
    "under a Dagster op": Shape(_DAGSTER, _model),
    "under an Airflow task": Shape(_SUBMIT, _action),
    "under an unseen Airflow task": Shape(_DAG, lambda number: _action(number, "etl.submit", root="etl")),
    "mapped Airflow tasks": Shape(_DAG, _mapped),
    "parent unseen": Shape([], _step),
    "parent finished, one name": Shape(_ENDED, _action),
    "parent finished, distinct names": Shape(_ENDED, _model),
    "application finished": Shape(_SPARK_ENDED, _action),
    "after a failed application": Shape(_AFTER_FAILED_APP, _model),
}
#: The task's one attempt has every child's datasets, and is written again with each.
GROWING_SHAPES = {"under an Airflow task, distinct outputs": Shape(_SUBMIT, _model)}


def random_family(random, size):
    """Return reports in the order of their times. How alike, overlapping and faulty they are varies by family."""
    return sorted(_RandomFamily(random, size).reports, key=lambda report: report.at)


class _RandomFamily:
    def __init__(self, random, size):
        self._random, self.reports = random, []
        self._is_airflow, self._faults = random.random() < 0.5, random.choice([0, 0, 0.05, 0.15, 0.3])
        self._names = [f"n{number}" for number in range(random.choice([1, 3, 40]))]
        self._datasets = [DatasetId("db", f"t{number}") for number in range(random.choice([2, 5, 20]))]
        self._length, nesting = random.choice([1, 3, 12]), random.choice([0, 0.5, 0.9])
        self._says_clear_number = random.random() < 0.7
        roots = [self._root(execution, size) for execution in range(random.choice([1, 1, 2]))]
        runs = []
        for number in range(size):
            parent, root = (
                random.choice(runs[:3] + runs[-1:]) if runs and self._is(nesting) else 2 * [random.choice(roots)]
            )
            run = Ancestor(f"r{random.randrange(10**6)}", f"top.{random.choice(self._names)}")
            if runs and self._is(self._faults / 2):
                run = random.choice(runs)[0]
            runs.append((run, root))
            is_task = self._is_airflow and (parent is root) != self._is(self._faults)
            self._child(run, parent, root, self._task(run, roots.index(root)) if is_task else None, number)

    def _is(self, chance):
        return self._random.random() < chance

    def _context(self, role, execution, **fields):
        clear_number = execution if self._says_clear_number else None
        return AirflowContext(role, "top", "daily", clear_number, **fields)

    def _root(self, execution, size):
        random, root = self._random, Ancestor(f"top{execution}", "top")
        start = end = None
        if self._is_airflow:
            tasks = tuple((name, self._is(0.5)) for name in self._names[:5])
            states = tuple((name, random.choice(["success", "failed", "skipped"])) for name in self._names[:5])
            start = self._context("dag", execution, tasks=random.choice([tasks, None]))
            end = self._context("dag", execution, task_states=random.choice([states, None]))
        ending = random.choice(["COMPLETE", "FAIL"])
        for state, second, context in (("START", 0, start), ("RUNNING", size // 2, None), (ending, size, end)):
            if self._is(0.8):
                self._add(root, state, second, None, None, airflow=context, detail=self._detail(0.2))
        return root

    def _task(self, run, execution):
        choice = self._random.choice
        fields = {"try_number": choice([1, 1, 2, None]), "map_key": choice([None, None, "0", "1", run.run_id])}
        fields["run_type"] = choice([None, None, "manual", "backfill"])
        return self._context("task", execution, task_id=run.job_name.removeprefix("top."), **fields)

    def _child(self, run, parent, root, context, start):
        random, detail = self._random, self._detail(0.7)
        ending, end = random.choice(["COMPLETE", "COMPLETE", "FAIL", "ABORT"]), start + random.randint(0, self._length)
        root, start = root if self._is(0.7) else None, start - random.randint(0, 1)
        for state, second, chance in (
            ("START", start, 0.9),
            ("RUNNING", random.randint(start, end), 0.2),
            (ending, end, 0.9),
        ):
            if self._is(chance):
                self._add(
                    replace(run, job_name="top.renamed") if self._is(self._faults) else run,
                    state,
                    second,
                    None if self._is(self._faults) else parent,
                    None if self._is(self._faults) else root,
                    airflow=None if self._is(self._faults) else context,
                    detail=detail if self._is(0.7) else self._detail(0.5),
                    failure=Failure("Error", run.run_id) if state == "FAIL" else None,
                    period_end=BEGAN - timedelta(hours=random.randint(1, 9)) if self._is(0.2) else None,
                    source=random.choice(["a", "b"]) if self._is(self._faults) else "a",
                )

    def _detail(self, chance):
        random = self._random
        inputs, outputs = (random.sample(self._datasets, random.randint(1, 2) * self._is(chance)) for _ in range(2))
        written = (Output(one, random.randint(1, 99), kind="drop" if self._is(0.1) else "write") for one in outputs)
        return Detail(tuple(sorted(inputs)), tuple(written))

    def _add(self, run, state, second, parent, root, **fields):
        at, fields = BEGAN + timedelta(seconds=second), {"source": "a", "project": "p", "environment": "e"} | fields
        self.reports.append(LineageReported(run.run_id, run.job_name, state, at, parent, root, **fields))


def as_produced(random, reports):
    """Give a random family namespaces and the kinds of job that have rules, and add attempts that hold its dbt runs."""
    kinds = random.choice([["application"], ["application", None, "stream", "micro-batch"], ["dbt run", "dbt test"]])
    run_ids = sorted({one.run_id for report in reports for one in (report, report.parent, report.root) if one})
    job_types = {run_id: random.choice(kinds) for run_id in run_ids}
    namespaces = {run_id: random.choice(["eu", "us", "us", None]) for run_id in run_ids}
    invocations = {run_id: random.choice("abcd") for run_id in run_ids if "dbt run" in kinds}

    def named(ancestor):
        namespace = ancestor and (namespaces[ancestor.run_id] if random.random() < 0.9 else "typo")
        return ancestor and replace(ancestor, job_namespace=namespace)

    is_airflows = {report.run_id for report in reports if report.airflow}
    produced = []
    for report in reports:
        report = replace(named(report), parent=named(report.parent), root=named(report.root))
        if report.run_id not in is_airflows:
            job_type = job_types[report.run_id]
            is_nameless = job_type == "dbt run" and random.random() < 0.5
            invocation = None if is_nameless else invocations.get(report.run_id)
            report = replace(report, job_type=job_type, dbt_invocation=invocation)
            if job_type == "dbt test":
                checks = tuple(CheckResult(one, "unique", random.random() < 0.5) for one in report.detail.inputs)
                report = replace(
                    report, detail=replace(report.detail, checks=checks, failed_checks=failed_checks(checks))
                )
        produced.append(report)
        if report.state == "FAIL" and random.random() < 0.3:
            produced.append(replace(report, state="COMPLETE", at=report.at + timedelta(seconds=1), failure=None))
    for held in "ab" if invocations else "":
        run, detail = RunKey(PipelineId("holder", "p", "e"), "python", held), Detail(dbt_invocations=(held,))
        produced.insert(
            random.randrange(len(produced)), AttemptReported(run, "dbt", 1, "task", BEGAN, None, detail=detail)
        )
    return produced


def arrivals(random, reports):
    """Return the reports in batches, some of them twice: on time, a little late, the parent first, or in any order."""
    delay = random.choice([0, 0, 5, 5, 1_000])
    is_parent_first = random.random() < 0.5
    sent = [*enumerate(reports), *random.sample(list(enumerate(reports)), len(reports) // 10)]
    sent.sort(
        key=lambda pair: (
            -1 if is_parent_first and getattr(pair[1], "job_name", "") == "top" else pair[0] + random.uniform(0, delay)
        )
    )
    batches = []
    while sent:
        size = random.choice([1, 1, 1, 2, 7])
        batches.append([report for _, report in sent[:size]])
        del sent[:size]
    return batches
