"""Scores the cause that a message names."""

from tests.simulator.routes import EVERYTHING


def scored_messages(situation):
    """Return this tick's openings, each once."""
    told = (message for message in situation.news if message.destination == EVERYTHING.destination)
    return [message for message in told if not (message.is_closing or message.is_reminder or message.is_update)]


def names_an_injected_fault(situation, faults, message):
    """Tell whether the named cause had a fault that can have reached the subject since it was last sound."""
    layout, opened_at = situation.layout, situation.opened_at.get(message.id, message.at)
    job, cause = layout.job.get(message.subject), layout.job.get(message.cause_subject)
    if job is None:
        return False
    begun = [fault for fault in faults if fault.start <= opened_at]
    above = layout.at_or_above(job)
    shares_outage = any(fault.kind == "outage" and fault.job in above for fault in begun)
    sound_at = _last_sound(situation, job, opened_at)
    return any(
        (fault.job is cause or _is_stuck_run_of(fault, message.cause_subject, opened_at))
        and _felt_until(situation, fault) >= sound_at
        for fault in begun
        if fault.job in above or (fault.kind == "outage" and shares_outage)
    )


def awaits_a_report(situation, faults, message):
    """Tell whether a run upstream of the subject had ended, and the ledger had not been told, when it opened."""
    job, opened_at = situation.layout.job.get(message.subject), situation.opened_at.get(message.id, message.at)
    above = set(situation.layout.at_or_above(job)) - {job} if job else ()
    return any(one.kind == "late report" and one.job in above and one.start <= opened_at < one.end for one in faults)


def _is_stuck_run_of(fault, pipeline, moment):
    """An asset's run that hangs, never starts or is not reported to have ended is known by the name of its job."""
    return fault.kind in ("hang", "stop", "late report") and fault.job.pipeline == pipeline and moment <= fault.end


def _last_sound(situation, job, moment):
    """Return when the job's least recently sound partition was so."""
    sound = [run for run in situation.truth.runs_of(job) if run.is_sound and run.end < moment]
    return min(max(run.start for run in sound if run.partition == partition) for partition in job.partitions)


def _felt_until(situation, fault):
    """A fault that has been mended is felt until its job has run soundly again."""
    after = [run for run in situation.truth.runs_of(fault.job) if run.is_sound and run.end >= fault.end]
    partitions = [fault.partition] if fault.partition else fault.job.partitions
    return max(min((run.end for run in after if run.partition == part), default=situation.now) for part in partitions)
