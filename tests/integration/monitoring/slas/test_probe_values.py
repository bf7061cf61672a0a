import sqlite3
from contextlib import closing
from datetime import timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

from pipeledger.config.filters import parse_filter
from pipeledger.config.host_connections import HostConnection
from pipeledger.model.declarations import Probe
from pipeledger.store.slas.probe_query import read_newest, read_newest_through
from tests.support.cli import cli
from tests.support.clock import at
from tests.support.sql import query

NOW, ZONE = at("2026-08-03 12:30"), "Asia/Tokyo"
# Each is a whole hour, so that every form can hold it.
OLD, NEWEST, FUTURE = at("2026-07-01 20:00"), at("2026-08-03 11:00"), at("2026-08-03 14:00")
FAR = at("2099-01-01")


def local(layout):
    return lambda moment: moment.astimezone(ZoneInfo(ZONE)).strftime(layout)


def epoch(unit):
    return lambda moment: int(moment.timestamp()) * unit


DIGITS = [*map(epoch, (1, 10**3, 10**6, 10**9)), *map(local, ("%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S"))]
TEXTS = [
    *map(local, ("%F %T", "%FT%H:%M", "%Y/%m/%d %T", "%Y%m%dT%H%M%S", "%F-%H.%M.%S.%f", "%F %T %z", "%F-%H")),
    lambda moment: f"{moment:%FT%T}.0000000Z",
    lambda moment: f"{moment:%F %T} UTC",
    lambda moment: moment.astimezone(timezone(timedelta(hours=-7))).isoformat(),
]


@pytest.fixture
def warehouse(store_url, home):
    home.mkdir(exist_ok=True)
    return store_url


def probed(url, kind, values, condition=None):
    query(url, "DROP TABLE IF EXISTS t")
    query(url, f"CREATE TABLE t (loaded_at {kind})")
    for value in values:
        query(url, "INSERT INTO t VALUES (:value)", value=value)
    return read_newest(url, Probe("wh", "t", "loaded_at", filter=condition), ZONE, NOW)


def in_memory(*values):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE t (loaded_at)")
        database.executemany("INSERT INTO t VALUES (?)", [[value] for value in values])
        host = HostConnection("sqlite", lambda sql: database.execute(sql).fetchone()[0])
        return read_newest_through(host, Probe("wh", "t", "loaded_at"), ZONE, NOW)


def test_every_form_gives_the_newest_time_that_is_not_in_the_future(warehouse):
    forms = [
        (kind, lambda moment, form=form: int(form(moment))) for form in DIGITS for kind in ("BIGINT", "DECIMAL(20)")
    ]
    forms += [("VARCHAR(40)", lambda moment, form=form: str(form(moment))) for form in DIGITS + TEXTS]
    forms.append(("DATETIME" if warehouse.startswith(("mysql", "maria", "mssql")) else "TIMESTAMP", local("%F %T")))
    if warehouse.startswith("postgres"):
        forms.append(("TIMESTAMPTZ", str))
    for kind, form in forms:
        found = probed(warehouse, kind, map(form, (OLD, FAR, NEWEST, FUTURE)))
        assert (kind, form(NEWEST), found.at, bool(found.future_value)) == (kind, form(NEWEST), NEWEST, True)
    for kind, values in (("DATE", ["2026-08-03", "9999-12-31"]), ("INT", [20260803, 20260804, 99991231, 0])):
        assert probed(warehouse, kind, values).at == at("2026-08-02 15:00")


@pytest.mark.parametrize(
    "others",
    [
        ["2026-08-03T19:00:00", "2026-08-03T19:30:00+09:00", "2026-08-04T01:00:00+09:00", ""],
        ["2026-08-03", "2099-01-01", "0001-01-01", "0000-00-00", None],
        [epoch(1_000)(OLD), 253402300799, 99999999, -1, 0],
        [20260701, float(epoch(1)(OLD)), 2099010100, 9223372036854775807],
    ],
)
@pytest.mark.parametrize("form", [local("%F %T"), lambda moment: f"{moment:%FT%T}Z", epoch(1)])
def test_mixed_forms_and_placeholders_do_not_hide_the_newest(others, form):
    assert in_memory(form(NEWEST), *others).at == NEWEST


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        (["03/08/2026 11:00", "31/07/2026 11:00"], "does not sort by time"),
        (["2026-8-3"], "does not sort by time"),
        (["2026-08-03 09:00:00 PM"], "does not sort by time"),
        (["Aug 3, 2026"], "does not sort by time"),
        (["2026-07-01", "08/03/2026"], "does not sort by time"),
        ([260803], "is not a time"),
        ([31072026], "is not a time"),
        ([2461256.5], "is not a time"),
        ([float("inf")], "is not a time"),
        (["2026-08-03", "unknown"], "is not a time"),
        ([260803110000], "all its values are in the future"),
        ([f"2026-08-03T01:00+{hour:02}" for hour in range(14)], "too many forms"),
    ],
)
def test_what_cannot_be_trusted_gives_a_reason(values, reason):
    with pytest.raises(ValueError, match=reason):
        in_memory(*values)


def test_filter_keeps_its_percent_signs_and_colons(warehouse):
    condition = "loaded_at LIKE '% 19:00%' OR loaded_at IN ('a :b', '%s', '%(c)s', '%%;') -- in Tokyo: 100%"
    found = probed(warehouse, "VARCHAR(40)", ["2026-08-03 19:00:00", "2026-08-03 20:00:00"], condition)
    assert found.at == at("2026-08-03 10:00")


@pytest.mark.slow
def test_filter_cannot_write(postgres):
    url = postgres.create_database()
    query(url, "CREATE SEQUENCE s")
    with pytest.raises(Exception, match="read-only transaction"):
        probed(url, "DATE", ["2026-08-03"], "nextval('s') > 0")


@pytest.mark.parametrize(
    ("condition", "reason"),
    [
        ("1 = 1; DELETE FROM t", "semicolon"),
        (r"a = 'x\'' ; DELETE FROM t -- '", "semicolon"),
        ("1 = 1) UNION SELECT (1", "other half"),
        ("a = 'x", "other half"),
        ("WHERE a = 1", "starts with WHERE"),
        ("password = 'hunter2hunter2'", "secret"),
    ],
)
def test_filter_must_be_one_condition(condition, reason):
    with pytest.raises(ValueError, match=reason):
        parse_filter(condition)


def test_future_value_is_reported_and_each_filter_is_a_probe_of_its_own(clock, configure, tmp_path, webhook):
    url = f"sqlite:///{tmp_path / 'warehouse.db'}"
    query(url, "CREATE TABLE t (region, loaded_at)")
    query(url, "INSERT INTO t VALUES ('e;u', 20260802120000), ('e;u', 20990101000000), ('us', 20260802233000)")
    filters = {name: f"region LIKE\\n'{name[0]}%' OR region = ';'" for name in ("eu", "us")}
    column = "connection: wh, table: t, column: loaded_at"
    probes = {name: f'{{{column}, filter: "{one}"}}' for name, one in filters.items()}
    entries = ", ".join(f"{{dataset: {name}, freshness_sla: 2h, probe: {probe}}}" for name, probe in probes.items())
    configure(f"connections: {{wh: {{url: '{url}'}}}}\ndatasets: [{entries}]")
    clock.tick()
    note = "Its probe ignored values that are in the future, up to 20990101000000."
    found = [(one["subject"], one["state"], one["note"]) for one in cli("sla", "--json").json]
    assert found == [("eu", "BREACHED", note), ("us", "MET", None)]
    assert note in webhook.bodies[0]["message"]
    assert all(note in " ".join(cli(command).out.split()) for command in ("sla", "status"))
