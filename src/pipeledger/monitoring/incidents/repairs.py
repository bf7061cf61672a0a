"""Adds the repair to the openings that are about to be queued. No message waits long for a plan, or needs one."""

import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import func, select
from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.model.results import RepairPlan
from pipeledger.recorder.recorder import logger
from pipeledger.repair.histories import LOOK_BACK
from pipeledger.repair.survey import Survey
from pipeledger.rules.incidents.grouping import Board
from pipeledger.rules.incidents.model import Alert
from pipeledger.rules.incidents.notification import Notifications, Outgoing
from pipeledger.rules.incidents.repairs import NEEDS_RERUN, subjects_of, with_repair
from pipeledger.rules.incidents.threads import OPENING
from pipeledger.rules.repair.order import reach
from pipeledger.store import tables
from pipeledger.store.database import Store
from pipeledger.store.slas.verdicts import count_slas

_SECONDS = 2.0
#: With more incidents than this, or more subjects in one, it is a storm, and the messages leave with no plan.
_MOST_INCIDENTS, _MOST_SUBJECTS = 20, 200
#: Nothing can interrupt a plan, so one is begun only if it has about a second's worth of writes to read.
_MOST_WRITES = 50_000
#: Where the look-back has more, the plan covers only this much.
_RECENT = timedelta(days=2)


def with_repairs(store: Store, told: Notifications, board: Board, now: datetime) -> Notifications:
    try:
        return _with_repairs(store, told, board, now)
    except Exception as error:
        logger.warning("pipeledger: Some alerts leave without their repair (%s).", type(error).__name__)
        return told


def _with_repairs(store: Store, told: Notifications, board: Board, now: datetime) -> Notifications:
    def is_wanted(one: Outgoing) -> bool:
        incident = board.incidents.get(one.message.group_id) if one.reason == OPENING else None
        kind = incident and (incident.cause_kind or one.message.kind)
        return incident is not None and not incident.closed_at and kind in NEEDS_RERUN

    openings = [one.message for step in told.steps for one in step.outgoing if is_wanted(one)]
    if not openings:
        return told
    plans, incident_ids = dict[str, RepairPlan](), dict.fromkeys(one.group_id for one in openings)
    if len(incident_ids) <= _MOST_INCIDENTS and all(len(one.affected) <= _MOST_SUBJECTS for one in openings):
        members: dict[str, list[Alert]] = defaultdict(list)
        for alert in board.alerts.values():
            members[alert.incident_id].append(alert)
        subjects = {key: subjects_of(board.incidents[key], members[key]) for key in incident_ids}
        try:
            store.read(partial(_add_plans, plans, subjects, now), deadline=2 * _SECONDS)
        except Exception as error:
            logger.warning("pipeledger: Some alerts leave without a start-by time (%s).", type(error).__name__)

    def added(one: Outgoing) -> Outgoing:
        if not is_wanted(one):
            return one
        key = one.message.group_id
        return replace(one, message=with_repair(one.message, board.incidents[key].number, plans.get(key), now))

    steps = [replace(step, outgoing=list(map(added, step.outgoing))) if step.outgoing else step for step in told.steps]
    return replace(told, steps=steps)


def _add_plans(
    plans: dict[str, RepairPlan], subjects: Mapping[str, Collection[str]], now: datetime, connection: Connection
) -> None:
    stop_at, survey, room = time.monotonic() + _SECONDS, Survey(connection, now), _MOST_WRITES
    if not count_slas(connection):
        return
    catalog, counted = survey.catalog, set[str]()
    for incident_id, keys in subjects.items():
        if time.monotonic() > stop_at:
            return
        known = [key for key in keys if key in catalog.datasets or key in catalog.pipelines]
        below = reach({*known, *(one for key in known for one in catalog.outputs(key))}, catalog.readers)
        if len(below) > 5 * _MOST_SUBJECTS:
            continue
        around = reach(below, catalog.sources)
        if (writes := _count_writes(connection, around - counted, now - LOOK_BACK, room + 1)) <= room:
            room, counted = room - writes, counted | around
            plans[incident_id] = survey.plan(keys)
        elif (writes := _count_writes(connection, around, now - _RECENT, room + 1)) <= room:
            room -= writes
            plans[incident_id] = Survey(connection, now, now - _RECENT, only_since=True).plan(keys)


def _count_writes(connection: Connection, keys: Collection[str], since: datetime, limit: int) -> int:
    write, count = tables.dataset_metrics.c, 0
    for chunk in chunks(keys):
        rows = select(write.dataset_key).where(write.dataset_key.in_(chunk), write.observed_at >= since)
        count += connection.execute(select(func.count()).select_from(rows.limit(limit).subquery())).scalar_one()
        if count >= limit:
            break
    return count
