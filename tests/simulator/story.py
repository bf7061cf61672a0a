"""Tells what led to a violation: the model's events, the alerts and the messages, in time order."""

from tests.simulator.history import START
from tests.simulator.routes import EVERYTHING


def story_of(violation, scenario, played):
    """`played` has a (step, observation) pair for each tick up to the violation."""
    layout, alerts = scenario.layout, played[-1][1].alerts
    subjects = [violation.subject] if violation.subject else []
    subjects += [] if subjects else [alert.subject for alert in alerts if alert.incident == violation.incident]
    own = [layout.job[name] for name in dict.fromkeys(subjects) if name in layout.job]
    jobs = list(dict.fromkeys([*own, *(parent for job in own for parent in layout.parents(job))]))
    above = {other for job in own for other in layout.at_or_above(job)}
    names = {*subjects, *(name for job in own for name in (job.name, job.dataset))}
    incidents = {violation.incident, *(alert.incident for alert in alerts if alert.subject in names)}
    destination = violation.destination or EVERYTHING.destination

    lines = [(fault.start, str(fault)) for fault in scenario.faults if fault.job in above]
    known, route = set(), None
    for step, seen in played:
        told = [f"reported: {run}" for run in sorted(step.finished, key=_end) if run.job in jobs and run.end > START]
        told[:0] = [str(one) for one in seen.responses if one.incident in incidents]
        before, route = route, next((one for one in step.routes if one.destination == destination), None)
        told += [f"route: {_route(route)}"] if route != before else []
        told += ["the tick is KILLED"] * seen.was_killed + ["two tickers race"] * step.is_raced
        told += [f"{destination} refuses a message"] * (destination in seen.refused)
        told += [_alert(alert) for alert in seen.alerts if alert.incident in incidents and alert not in known]
        told += [
            str(message)
            for message in seen.messages
            if message.destination == destination and (message.incident in incidents or names & message.names)
        ]
        known.update(seen.alerts)
        lines += [(step.at, line) for line in told]
    now, heading = played[-1][0].at, f"RULE {violation.rule}" if violation.rule else "WRONG CAUSE"
    timeline = [f"{at:%H:%M}  {line}" for at, line in sorted(lines, key=lambda line: line[0]) if at <= now]
    return "\n".join([*map(_job, jobs), *timeline, f"{now:%H:%M}  {heading}: {violation.text}"])


def _end(run):
    return run.end


def _job(job):
    sla = f"SLA {job.sla} on {job.sla_subject}" if job.sla else "no SLA"
    reads = f"reads {', '.join(job.reads)} and {job.reaction} if that is broken" if job.reads else "reads nothing"
    return f"{job.pipeline} writes {job.dataset}, {reads}; {sla}; {job.owner}, criticality {job.criticality}"


def _route(route):
    return ", ".join(f"{name} {value}" for name, value in vars(route).items() if value) if route else "removed"


def _alert(alert):
    partition = f"[{alert.partition}]" if alert.partition else ""
    state = "open" if alert.is_open else "ended"
    return f"alert {alert.id[:6]} {state}: {alert.kind} of {alert.subject}{partition} in #{alert.incident[:6]}"
