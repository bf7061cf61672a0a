"""Shows each asset's SLA state and its cause in Dagster's UI, as a runless observation whenever either changes."""

import time
from functools import lru_cache
from typing import Any

import dagster as dg
from pydantic import BaseModel, ValidationError

from pipeledger.delivery.backends.sla_states import SlaState, SlaStatesRequest
from pipeledger.delivery.channel import Channel
from pipeledger.model.ids import stable_id
from pipeledger_dagster import storage
from pipeledger_dagster.catalog import RepoCatalog
from pipeledger_dagster.data_versions import VERSION_TAG
from pipeledger_dagster.metadata import dataset_of
from pipeledger_dagster.store_calls import StoreCalls

#: It marks an observation as ours, and holds a digest of what that says.
_NOTE_TAG = "pipeledger/note"
# Dagster takes these from an asset's newest observation, so one of ours must not follow one that has them.
_TIME_METADATA = ("dagster/last_updated_timestamp", "dagster/data_time")
_LOOK_BACK = 25
_SECONDS = 5.0


class _Shown(BaseModel):
    """What Dagster's UI shows. It is the sensor's cursor, and saves a query for each asset."""

    #: A digest of the assets and their SLAs, and how many of them have been looked at since it changed.
    listed: str = ""
    checked: int = 0
    #: The note of each asset whose SLA is not met.
    unmet: dict[str, str] = {}


def note_in(record: dg.EventLogRecord) -> str | None:
    """Return the digest of one of our notes, or None for any other event."""
    return record.asset_observation.tags.get(_NOTE_TAG) if record.asset_observation else None


def show_slas(
    context: dg.SensorEvaluationContext, catalog: RepoCatalog, channel: Channel, store_calls: StoreCalls
) -> None:
    if not (keys := _assets(catalog)):
        return
    request = channel.recorder.preparer.declared(SlaStatesRequest(tuple(map(dataset_of, keys))))
    found = {one.dataset: one for one in store_calls.run(lambda: channel.backend.sla_states(request))}
    states = {key: found.get(dataset) for key, dataset in zip(keys, request.datasets, strict=True)}
    shown, stop_at = _load(context.cursor), time.monotonic() + min(_SECONDS, store_calls.seconds_left())
    listed = stable_id(*((key.path, state.sla) for key, state in states.items() if state))
    if listed != shown.listed:
        shown.listed, shown.checked = listed, 0
    try:
        for key, state in states.items():
            unmet = _digest(state) if state and state.state != "MET" else None
            if shown.unmet.get(name := key.to_user_string()) != unmet and time.monotonic() < stop_at:
                _show(context.instance, catalog.assets[key], state)
                shown.unmet.pop(name, None)
                shown.unmet |= {name: unmet} if unmet else {}
        while shown.checked < len(keys) and time.monotonic() < stop_at:
            key = keys[shown.checked]
            _show(context.instance, catalog.assets[key], states[key])
            shown.checked += 1
    finally:
        context.update_cursor(shown.model_dump_json())


@lru_cache(maxsize=8)
def _assets(catalog: RepoCatalog) -> list[dg.AssetKey]:
    # Any observation of an observable asset changes its data version, and so starts what lies downstream.
    keys = (key for key, node in catalog.assets.items() if not node.is_observable)
    return sorted(keys, key=lambda key: tuple(key.path))


def _load(cursor: str | None) -> _Shown:
    try:
        return _Shown.model_validate_json(cursor or "{}")
    except ValidationError:
        return _Shown()


def _digest(state: SlaState | None) -> str:
    # The cause's text is left out, since it may hold a time that moves.
    return stable_id(state and (state.sla, state.state, state.fault, state.root))[:12]


def _show(instance: dg.DagsterInstance, node: Any, state: SlaState | None) -> None:
    """Add a note, unless the last one says the same or a new one would change how Dagster sees the asset."""
    observations = storage.newest_events(instance.fetch_observations, node.key, _LOOK_BACK)
    last = next(filter(None, map(note_in, observations)), _digest(None))
    if last == _digest(state) or any(map(_says_how_fresh, observations)):
        return
    # An external asset may be an observable one of another code location.
    needs_materialization = not node.is_materializable or storage.observation_decides_health(instance)
    if needs_materialization and not instance.get_latest_materialization_event(node.key):
        return
    text = f"SLA {state.state}. {state.cause or ''}".strip() if state else "The SLA was removed."
    instance.report_runless_asset_event(
        dg.AssetObservation(node.key, text, _metadata(state), tags={_NOTE_TAG: _digest(state)})
    )


def _says_how_fresh(record: dg.EventLogRecord) -> bool:
    event = record.asset_observation
    return event is not None and (VERSION_TAG in event.tags or any(name in event.metadata for name in _TIME_METADATA))


def _metadata(state: SlaState | None) -> dict[str, Any]:
    if state is None:
        return {"SLA state": "none"}
    values = {
        "SLA state": state.state,
        "SLA": state.sla,
        # While it is met, each materialization moves the due time, and adds no note.
        "SLA due at": None if state.state == "MET" else dg.MetadataValue.timestamp(state.due_at.timestamp()),
        "SLA cause": state.cause,
        "SLA cause link": state.url and dg.MetadataValue.url(state.url),
    }
    return {name: value for name, value in values.items() if value}
