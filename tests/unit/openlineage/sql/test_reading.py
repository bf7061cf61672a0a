import pytest

from pipeledger.openlineage.sql import detail_from_sql

KNOWN = {
    "shop.public.orders": ["id", "day", "amount", "cid"],
    "shop.public.cust": ["cid", "name"],
    "shop.public.t": ["a", "b"],
}


def read(sql, known=KNOWN, **options):
    place = {"namespace": "postgres://db:5432", "dialect": "postgres", "database": "shop", "schema": "public"}
    return detail_from_sql(sql, **place | options, columns_of=lambda dataset: known.get(dataset.name))


def edges(sql, kind="direct", **options):
    (output,) = read(sql, **options).outputs
    return {
        (one.column, one.upstream and f"{one.upstream.name.rpartition('.')[2]}.{one.upstream_column}")
        for one in output.column_edges
        if one.kind == kind or (kind == "direct" and one.kind == "untraced")
    }


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        (
            "INSERT INTO t SELECT day, sum(amount) FROM Orders GROUP BY day",
            {("a", "orders.day"), ("b", "orders.amount")},
        ),
        ("INSERT INTO t (b, a) SELECT name, 1 FROM orders JOIN cust USING (cid)", {("b", "cust.name")}),
        ("CREATE TABLE n AS SELECT * FROM cust", {("cid", "cust.cid"), ("name", "cust.name")}),
        ("WITH c AS (SELECT id AS x FROM orders) INSERT INTO t (a) SELECT x FROM c", {("a", "orders.id")}),
        ("INSERT INTO t (a) SELECT id FROM orders UNION SELECT cid FROM cust", {("a", "orders.id"), ("a", "cust.cid")}),
        ("INSERT INTO t (a) SELECT (SELECT max(name) FROM cust) FROM orders", {("a", "cust.name")}),
        ("INSERT INTO t (a) SELECT x FROM other.unknown", {("a", "unknown.x")}),
    ],
)
def test_columns_are_traced(sql, expected):
    assert edges(sql) == expected


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("INSERT INTO t (a) SELECT x FROM one JOIN two ON one.k = two.k", {("a", None)}),
        ("INSERT INTO t SELECT * FROM unknown", {("a", None), ("b", None)}),
        ("INSERT INTO unknown SELECT id FROM orders", {("*", None)}),
    ],
)
def test_what_cannot_be_traced_is_marked_and_not_guessed(sql, expected):
    assert edges(sql) == expected


def test_joins_and_filters_are_indirect():
    sql = "INSERT INTO t (a) SELECT name FROM orders o JOIN cust c ON o.cid = c.cid WHERE amount > 0"
    assert edges(sql, "indirect") == {("*", "orders.cid"), ("*", "cust.cid"), ("*", "orders.amount")}


def test_script_gives_each_output_its_own_inputs_and_the_last_its_count():
    detail = read(
        "DROP TABLE x; CREATE TABLE x AS SELECT id FROM orders; DROP TABLE y; UPDATE t SET a = name FROM cust", rows=4
    )
    assert {
        one.dataset.name[12:]: (one.kind, one.rows, [name.name[12:] for name in one.inputs]) for one in detail.outputs
    } == {"x": ("write", None, ["orders"]), "y": ("drop", None, []), "t": ("write", 4, ["cust"])}


@pytest.mark.parametrize(
    "sql", ["SELEC nonsense ((", "VACUUM", "CREATE TABLE IF NOT EXISTS t (a int)", "CREATE INDEX i ON t (a)", ""]
)
def test_other_sql_writes_nothing(sql):
    assert not read(sql).outputs
