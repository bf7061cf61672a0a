"""meta_baselines and meta_baseline_pages: what the anomaly rules keep of a dataset's earlier writes.

Both are derived from meta_dataset_metrics. Whatever is missing or in doubt is built again from there.
"""

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any, NamedTuple

from sqlalchemy import bindparam, select
from sqlalchemy.engine import Connection

from pipeledger.model.ids import recurring_id, stable_id
from pipeledger.model.times import EARLIEST, EPOCH, start_of
from pipeledger.rules.anomalies.baseline import Page, Point
from pipeledger.rules.anomalies.checkpoint import Checkpoint, OpenLoad
from pipeledger.rules.anomalies.loads import Write
from pipeledger.store import tables
from pipeledger.store.queues import anomaly_queue
from pipeledger.store.rows import Row, delete_in, execute_in, fetch, insert

_HEAD, _PAGE, _ENTRY = tables.baselines.c, tables.baseline_pages.c, tables.unjudged_writes.c
_MICROSECOND = timedelta(microseconds=1)
_TIMES = ("observed_at", "period_end", "first_at")
_CHECKPOINT = (
    select(tables.baselines, _ENTRY.entry_id)
    .outerjoin_from(tables.baselines, tables.unjudged_writes, _ENTRY.entry_id == _HEAD.marker_id)
    .where(_HEAD.dataset_key == bindparam("key"))
)
# A write's run and node say which load it is a part of.
_HORIZONS = select(tables.horizons).where(tables.horizons.c.retained.in_(["metrics", "nodes", "runs"]))
_PAGES = select(_PAGE.page_id, _PAGE.content)
_PAGES_SINCE = _PAGES.where(_PAGE.dataset_key == bindparam("key"), _PAGE.last_at >= bindparam("since"))
_DELETE_OLD = tables.baseline_pages.delete().where(
    _PAGE.dataset_key == bindparam("key"), _PAGE.last_at < bindparam("before")
)


@dataclass(frozen=True)
class StoredBaselines:
    #: None if it can no longer be trusted.
    checkpoint: Checkpoint | None
    #: Its entry in the anomaly queue, if that is still there.
    marker_id: str | None


class EncodedPage(NamedTuple):
    page_id: str
    last_at: datetime
    content: str


@dataclass(frozen=True)
class BaselineChanges:
    dataset_key: str
    #: None deletes the dataset's baselines.
    checkpoint: Checkpoint | None
    #: Whether these pages replace all of the stored ones.
    is_rebuilt: bool = True
    pages: Sequence[EncodedPage] = ()
    horizons_id: str = ""


def load_baselines(connection: Connection, dataset_key: str) -> StoredBaselines | None:
    if not (found := fetch(connection, _CHECKPOINT, key=dataset_key)):
        return None
    [row] = found
    horizons_id, cleaned_before = load_horizons(connection)
    is_cleaned = horizons_id != row["horizons_id"] and cleaned_before > row["kept_from"]
    return StoredBaselines(_checkpoint_in(row) if row["entry_id"] and not is_cleaned else None, row["entry_id"])


def load_horizons(connection: Connection) -> tuple[str, datetime]:
    """Return an id that changes when any version's cleanup moves on, and the time before which it has deleted."""
    rows = sorted(map(tuple, connection.execute(_HORIZONS)))
    return stable_id("horizons", *rows), max((start_of(day) for *_, day in rows), default=EARLIEST)


def page_id(dataset_key: str, series: tuple[object, ...], number: int) -> str:
    return f"{recurring_id('baseline', dataset_key, *map(repr, series)).replace('-', '')}-{number:03}"


def load_pages(connection: Connection, page_ids: Iterable[str]) -> dict[str, Page]:
    results = execute_in(connection, _PAGES, _PAGE.page_id, page_ids)
    return {key: _page_in(text) for result in results for key, text in result}


def load_pages_since(connection: Connection, dataset_key: str, since: datetime) -> dict[str, Page]:
    """Return the pages that may have a load that was written since a time."""
    return {key: _page_in(text) for key, text in connection.execute(_PAGES_SINCE, {"key": dataset_key, "since": since})}


def encode_page(key: str, page: Page, last_at: datetime) -> EncodedPage:
    """Return a page as compressed JSON, with a list for each field. Times are differences, in microseconds."""
    written = [EPOCH, *(point.observed_at for point in page.points)]
    fields = [
        [(at - before) // _MICROSECOND for before, at in pairwise(written)],
        [(point.observed_at - point.place) // _MICROSECOND for point in page.points],
        [(point.observed_at - point.first_at) // _MICROSECOND for point in page.points],
        [point.rows for point in page.points],
    ]
    text = _encode([_number(page.complete_from), page.earliest and _number(page.earliest), *fields])
    return EncodedPage(key, last_at, b64encode(zlib.compress(text.encode())).decode())


def save_baselines(connection: Connection, changes: Sequence[BaselineChanges]) -> None:
    """Store the changes. The caller has taken the markers of the baselines that they were made from."""
    delete_in(connection, _HEAD.dataset_key, [one.dataset_key for one in changes])
    delete_in(connection, _PAGE.dataset_key, [one.dataset_key for one in changes if one.is_rebuilt])
    pages = [page._asdict() | {"dataset_key": one.dataset_key} for one in changes for page in one.pages]
    delete_in(connection, _PAGE.page_id, [page.page_id for one in changes if not one.is_rebuilt for page in one.pages])
    insert(connection, tables.baseline_pages, pages)
    kept = [(one, one.checkpoint) for one in changes if one.checkpoint]
    if kept:
        connection.execute(_DELETE_OLD, [{"key": one.dataset_key, "before": at.kept_from} for one, at in kept])
        markers = anomaly_queue.add_markers(connection, [one.dataset_key for one, _ in kept])
        rows = [_checkpoint_row(one, checkpoint) | {"marker_id": markers[one.dataset_key]} for one, checkpoint in kept]
        insert(connection, tables.baselines, rows)


def outdated_baselines(connection: Connection, unused_before: datetime) -> list[str]:
    """Return the datasets whose baselines hold writes that cleanup deletes, or only writes too old to be used."""
    _, cleaned_before = load_horizons(connection)
    is_outdated = (_HEAD.kept_from < cleaned_before) | (_HEAD.checkpoint_at < unused_before)
    return list(connection.execute(select(_HEAD.dataset_key).where(is_outdated)).scalars())


def delete_baselines(connection: Connection, dataset_keys: Collection[str]) -> None:
    anomaly_queue.delete_markers(connection, dataset_keys)
    save_baselines(connection, [BaselineChanges(key, None) for key in dataset_keys])


def _checkpoint_row(changes: BaselineChanges, checkpoint: Checkpoint) -> Row:
    open_loads = [[_fields_of(load), is_summed, _number(run)] for load, is_summed, run in checkpoint.open_loads]
    schemas = [[*writer, _number(at), schema_id] for writer, (at, schema_id) in checkpoint.schemas.items()]
    last_loads = {series_id: _number(at) for series_id, at in checkpoint.last_loads.items()}
    return {
        "dataset_key": changes.dataset_key,
        "checkpoint_at": checkpoint.at,
        "kept_from": checkpoint.kept_from,
        "settled_before": checkpoint.settled_before,
        "last_load_at": checkpoint.last_load_at,
        "horizons_id": changes.horizons_id,
        "checkpoint_json": _encode({"open_loads": open_loads, "schemas": schemas, "last_loads": last_loads}),
    }


def _checkpoint_in(row: Row) -> Checkpoint:
    content = json.loads(row["checkpoint_json"])
    return Checkpoint(
        row["checkpoint_at"],
        row["kept_from"],
        row["settled_before"],
        row["last_load_at"],
        [OpenLoad(_write_in(load), is_summed, _time(run)) for load, is_summed, run in content["open_loads"]],
        {(pipeline, node, kind): (_time(at), schema) for pipeline, node, kind, at, schema in content["schemas"]},
        {series_id: _time(at) for series_id, at in content["last_loads"].items()},
    )


def _fields_of(write: Write) -> dict[str, Any]:
    return write._asdict() | {name: _number(at) for name in _TIMES if (at := getattr(write, name))}


def _write_in(fields: Mapping[str, Any]) -> Write:
    return Write(**{**fields, **{name: _time(fields[name]) for name in _TIMES if fields[name] is not None}})


def _page_in(content: str) -> Page:
    complete_from, earliest, *fields = json.loads(zlib.decompress(b64decode(content)))
    points, at = [], EPOCH
    for gap, lag, duration, rows in zip(*fields, strict=True):
        at += gap * _MICROSECOND
        place = at - lag * _MICROSECOND if lag else at
        points.append(Point(place, at, at - duration * _MICROSECOND if duration else at, rows))
    return Page(points, _time(complete_from), None if earliest is None else _time(earliest))


def _number(moment: datetime) -> int:
    return (moment - EPOCH) // _MICROSECOND


def _time(number: int) -> datetime:
    return EPOCH + number * _MICROSECOND


def _encode(content: object) -> str:
    return json.dumps(content, separators=(",", ":"))
