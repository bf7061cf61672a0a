"""One cause is one incident, and no more.

Without these, one incident for everything would satisfy rule 2, and one for each alert would satisfy rule 3.
"""

from tests.simulator.history import OUTAGE_ERROR
from tests.simulator.situation import Violation
from tests.simulator.truth import BREACH, CHECK, FAILURE


def one_cause_is_one_incident(situation):
    for problem, alert in _new_problems(situation):
        cause, company = _shared_cause(situation, problem)
        if cause and not set(company) & _other_jobs(situation, alert):
            text = f"the {problem} has an incident apart from its cause, the {cause}"
            yield Violation(3, text, problem.subject, alert.incident)


def breaches_do_not_wander(situation):
    """A breach moves when its cause changes, which takes news. One that moves at every tick has no such reason."""
    for problem in (one for one in situation.truth.problems if one.kind == BREACH):
        since = situation.truth.onsets[BREACH, problem.subject][-1]
        own = [one for one in situation.alerts if (one.kind, one.subject) == (BREACH, problem.subject)]
        moves = sum(situation.opened_at[one.id] >= since for one in own) - 1
        above = situation.layout.at_or_above(problem.job)
        if moves > 1 + sum(situation.truth.reported_since(job, since) for job in above):
            yield Violation(3, f"the {problem} has moved {moves} times, with no news", problem.subject)


def own_failure_is_not_buried(situation):
    layout = situation.layout
    for problem, alert in _new_problems(situation):
        job = problem.job
        if problem.kind != FAILURE or any(run.error == OUTAGE_ERROR for run in situation.truth.runs_of(job)):
            continue
        others = _other_jobs(situation, alert)
        strangers = sorted(other.name for other in others - set(layout.below(job)))
        # A parent whose failure waits for its retry, or was closed by hand, is an incident's cause with no alert.
        others |= {one.job for one in situation.truth.problems if one.kind == FAILURE and not situation.alerts_for(one)}
        others |= {one.job for one in situation.truth.problems if situation.responders.is_dismissed(one)}
        # So is one that failed and was fixed between two ticks, which never has an alert.
        if (parent := layout.job.get(problem.runs[0].because_of)) and _was_fixed_unseen(situation, parent):
            others.add(parent)
        others |= {one for one in layout.parents(job) if _was_failed_at(situation, one, problem.runs[0].start)}
        if strangers and not others & set(layout.parents(job)):
            text = f"the {problem} is buried in the incident of {strangers[0]}, which it does not read"
            yield Violation(2, text, problem.subject, alert.incident)


def _was_failed_at(situation, job, moment):
    last = {run.partition: run for run in situation.truth.runs_of(job) if run.end < moment}
    return any(run.error for run in last.values())


def _was_fixed_unseen(situation, job):
    is_failed = any(one.job is job and one.kind == FAILURE for one in situation.truth.problems)
    is_alerted = any(one.is_open and (one.kind, one.subject) == (FAILURE, job.name) for one in situation.alerts)
    return any(run.error for run in situation.truth.runs_of(job)) and not (is_failed or is_alerted)


def _new_problems(situation):
    """Yield what this tick alerted on, unless it may have returned to an earlier incident of its own."""
    for problem in situation.truth.problems if situation.is_complete else ():
        same = [one for one in situation.alerts if (one.kind, one.subject) == (problem.kind, problem.subject)]
        is_alone = all(one.id in situation.new_alerts for one in same if one.is_open)
        if is_alone and len(problem.runs) <= 1 and not situation.is_flapping(problem.kind, problem.subject):
            yield from ((problem, alert) for alert in situation.alerts_for(problem) if alert.id in situation.new_alerts)


def _other_jobs(situation, alert):
    jobs = situation.layout.job
    return {jobs.get(one.subject) for one in situation.members[alert.incident]} - {jobs[alert.subject], None}


def _shared_cause(situation, problem):
    """Return an alerted problem that is known to have caused this one, and the jobs whose incident it may join."""
    layout, job = situation.layout, problem.job
    alerted = [one for one in situation.truth.problems if one.is_owed and one.runs and situation.alerts_for(one)]
    if problem.kind == BREACH:
        refreshed_at = max(run.end for run in situation.truth.runs_of(job) if not run.error)
        is_failed = any(one.kind == FAILURE and one.job is job for one in situation.truth.problems)
        if is_failed or situation.truth.is_running(job):
            return None, ()  # It has started, so it does not wait.
        if any(
            fault.kind == "hang" and fault.start <= situation.now < fault.end for fault in _faults_above(situation, job)
        ):
            return None, ()  # A run that hangs is as good a cause, and may have no alert.
        above = (one for one in situation.truth.problems if one.job in layout.at_or_above(job))
        if any(map(situation.responders.is_dismissed, above)):
            return None, ()  # What was closed by hand is as good a cause, and has no incident to join.
        causes = [
            one
            for one in alerted
            if one.kind == FAILURE and one.job.dataset in job.needs and refreshed_at < one.runs[0].start
        ]
        return next(iter(causes), None), layout.at_or_above(job)
    run = problem.runs[0]
    if run.error == OUTAGE_ERROR:
        hit = [other for other in layout.jobs if other.uses_warehouse]
        roots = [one for one in alerted if one.job is not job and _is_outage_root(situation, one)]
        return next(iter(roots), None), [*hit, *layout.parents(job)]
    causes = [
        one
        for one in alerted
        if one.job.dataset == run.because_of and one.runs[0].end < run.start and not one.is_warning_check
        if one.partition in (None, run.partition) or run.partition is None
    ]
    return (None if problem.kind == CHECK else next(iter(causes), None)), layout.parents(job)


def _faults_above(situation, job):
    return [fault for fault in situation.faults if fault.job in situation.layout.at_or_above(job)]


def _is_outage_root(situation, problem):
    """Tell whether the outage is all that has ever been wrong with a job or what it reads."""
    parents = situation.layout.parents(problem.job)
    is_below_trouble = any(situation.layout.job.get(alert.subject) in parents for alert in situation.alerts)
    errors = {run.error for run in situation.truth.runs_of(problem.job)} - {None}
    return problem.kind == FAILURE and errors == {OUTAGE_ERROR} and not is_below_trouble
