"""The pipeledger.yaml of a platform."""

from datetime import timedelta


def config_of(layout, routes, addresses):
    pipelines = [{"pipeline": name, "owner": owner} for name, owner in layout.job_owners.items()]
    pipelines += [{"pipeline": job.pipeline} | _declared(job, job.pipeline) for job in layout.jobs if not job.is_asset]
    datasets = [{"dataset": job.dataset} | _declared(job, job.dataset) for job in layout.jobs]
    written = [_route(route, addresses[route.destination]) for route in routes]
    return {"pipelines": pipelines, "datasets": datasets, "alerts": {"routes": written}}


def _declared(job, subject):
    sla = _duration(job.sla) if subject == job.sla_subject else None
    return _given(owner=job.owner, business_criticality=job.criticality, freshness_sla=sla)


def _route(route, address):
    patterns = {"pipeline": route.pipeline, "dataset": route.dataset}
    match = _given(owner=route.owner, kind=list(route.kinds), criticality=route.criticality, **patterns)
    waits = {"after": _duration(route.after), "hours": route.hours and "{}:00-{}:00".format(*route.hours)}
    return _given(to=[address], match=match, remind_every=_duration(route.remind_every), **waits)


def _duration(span):
    return span and f"{span // timedelta(minutes=1)}m"


def _given(**settings):
    return {name: value for name, value in settings.items() if value}
