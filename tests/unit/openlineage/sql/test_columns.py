import pytest

from pipeledger.openlineage.sql import trace_query
from tests.support.sql_lineage import SCHEMAS, columns, read


@pytest.mark.parametrize(
    ("dialect", "select", "expected"),
    [
        ("postgres", "SELECT town, net FROM sale JOIN shop ON sale.id = shop.id", "town<shop.town net<sale.net"),
        ("postgres", "SELECT x FROM sale, unknown", "x<unknown.x"),
        ("postgres", "SELECT * FROM pair p (id) JOIN shop USING (id)", "id<pair.a id<shop.id b<pair.b town<shop.town"),
        ("postgres", "SELECT town FROM sale NATURAL JOIN shop", "town<shop.town"),
        ("postgres", "WITH q AS (SELECT *, x + 1 y FROM s) SELECT y, z FROM q", "y<s.x z<s.z"),
        ("postgres", "SELECT a FROM pair EXCEPT SELECT id FROM shop", "a<pair.a"),
        ("postgres", "SELECT x FROM s UNION SELECT * FROM unknown", "x<s.x x<?"),
        ("postgres", "SELECT (SELECT town || day FROM shop) t FROM sale", "t<sale.day t<shop.town"),
        ("postgres", "SELECT sum(x) OVER w t, count(*) n FROM s WINDOW w AS (ORDER BY y)", "t<s.x t<s.y"),
        ("postgres", "SELECT max(x), y::text FROM s", "max<s.x y<s.y"),
        ("postgres", "SELECT to_json(p) j FROM pair p", "j<pair.a j<pair.b"),
        ("postgres", "SELECT u, y FROM s, unnest(s.x) u", "u<s.x y<s.y"),
        ("postgres", "SELECT l.y FROM s, LATERAL (SELECT s.x AS y) l", "y<s.x"),
        ("postgres", "SELECT x FROM some_function()", "x<?"),
        (
            "postgres",
            "WITH RECURSIVE r (m, n) AS (SELECT x, y FROM s UNION ALL SELECT n, 0 FROM r) SELECT m FROM r",
            "m<s.x m<s.y",
        ),
        ("postgres", "SELECT x + 1 y, y z FROM s", "y<s.x z<s.y"),
        ("snowflake", "SELECT x + 1 y, y z FROM s", "y<s.x z<?"),
        ("snowflake", "SELECT a + 1 y, y z FROM pair", "y<pair.a z<pair.a"),
        ("snowflake", "SELECT lower(x) x, x z FROM s", "x<s.x z<s.x"),
        ("snowflake", "SELECT f.value:k::int v, y FROM s, LATERAL FLATTEN(input => s.x) f", "v<s.x y<s.y"),
        ("snowflake", "SELECT * EXCLUDE day RENAME net AS n FROM sale", "id<sale.id n<sale.net"),
        ("snowflake", "SELECT id, n FROM sale UNPIVOT (n FOR k IN (day, net))", "id<sale.id n<sale.day n<sale.net"),
        ("snowflake", "SELECT $1:k::int k FROM @files", "k<?"),
        ("mssql", "SELECT id, [mo] FROM sale PIVOT (sum(net) FOR day IN ([mo])) p", "id<sale.id mo<sale.net"),
        ("bigquery", "SELECT * REPLACE (a + b AS a) FROM pair", "a<pair.a a<pair.b b<pair.b"),
        (
            "bigquery",
            "SELECT i.sku, addr.zip, o FROM s, UNNEST(items) i WITH OFFSET o",
            "sku<s.items zip<s.addr o<s.items",
        ),
        ("spark", "SELECT e, y FROM s LATERAL VIEW explode(x) t AS e", "e<s.x y<s.y"),
        ("spark", "SELECT transform(x, v -> v + y) t FROM s", "t<s.x t<s.y"),
        ("spark", "SELECT x FROM s LEFT ANTI JOIN t ON s.k = t.k", "x<s.x"),
        ("duckdb", "SELECT a, b FROM pair UNION ALL BY NAME SELECT x b FROM s", "a<pair.a b<pair.b b<s.x"),
        ("mysql", "SELECT aes_encrypt(x, 'hunter2') FROM s", "_col_0<s.x"),
    ],
)
def test_columns_of_a_query(dialect, select, expected):
    assert columns(f"CREATE TABLE t AS {select}", dialect) == expected


@pytest.mark.parametrize(
    ("dialect", "sql", "expected"),
    [
        ("postgres", "UPDATE t SET (a, b) = (SELECT y, x FROM s WHERE s.k = t.k)", "a<s.y b<s.x"),
        ("postgres", "UPDATE sale SET net = net + length(town) FROM shop", "net<sale.net net<shop.town"),
        ("postgres", "UPDATE t SET a = x FROM s", "a<?"),
        ("postgres", "INSERT INTO t (a) SELECT x FROM s ON CONFLICT (a) DO UPDATE SET b = excluded.a", "a<s.x b<s.x"),
        ("postgres", "INSERT INTO t AS o (a) SELECT x FROM s", "a<s.x"),
        ("postgres", "INSERT INTO pair SELECT * FROM sale", "a<? b<?"),
        ("postgres", "INSERT INTO sale SELECT x, * FROM s", "id<s.x day<? net<?"),
        ("postgres", "CREATE TABLE IF NOT EXISTS t (c int); INSERT INTO t SELECT x FROM s", "c<s.x"),
        ("postgres", "CREATE TABLE IF NOT EXISTS pair (b int, a int); INSERT INTO pair SELECT x, 1 FROM s", "a<s.x"),
        ("postgres", "ALTER TABLE pair DROP a, ADD c int; INSERT INTO pair SELECT x, y FROM s", "*<?"),
        ("mysql", "INSERT INTO t (a) SELECT x FROM s ON DUPLICATE KEY UPDATE a = VALUES(a)", "a<s.x"),
        ("hive", "INSERT OVERWRITE TABLE sale PARTITION (day = 1) SELECT x, y FROM s", "id<s.x net<s.y"),
        ("spark", "CREATE TABLE t (a STRUCT<i: INT, j: INT>, b INT); INSERT INTO t SELECT x, y FROM s", "a<s.x b<s.y"),
        ("generic", "INSERT INTO t (a) SELECT TOP (?) x FROM s", "a<s.x"),
        ("duckdb", "INSERT INTO t BY NAME SELECT x AS a FROM s", "a<s.x"),
        ("snowflake", "MERGE INTO pair USING s ON a = k WHEN NOT MATCHED THEN INSERT VALUES (x, y)", "a<s.x b<s.y"),
        ("databricks", "MERGE INTO pair p USING s ON p.a = s.a WHEN MATCHED THEN UPDATE SET *", "a<s.a b<s.b"),
        ("databricks", "MERGE INTO t USING pair p ON t.a = p.a WHEN NOT MATCHED THEN INSERT *", "a<pair.a b<pair.b"),
        ("bigquery", "MERGE pair USING shop ON FALSE WHEN NOT MATCHED THEN INSERT ROW", "a<shop.id b<shop.town"),
        (
            "mssql",
            "MERGE t WITH (HOLDLOCK) AS d USING s ON d.k = s.k WHEN MATCHED THEN UPDATE SET a = s.x "
            "WHEN NOT MATCHED BY SOURCE THEN DELETE OUTPUT $action;",
            "a<s.x",
        ),
    ],
)
def test_columns_of_a_change(dialect, sql, expected):
    assert columns(sql, dialect) == expected


def test_filter_of_a_temporary_table_shapes_what_is_made_from_it():
    sql = "CREATE TEMP TABLE w AS SELECT x FROM s WHERE y; UPDATE t SET a = w.x FROM w WHERE w.x = t.k"
    [output] = read(sql, "postgres").outputs
    indirect = [(edge.upstream.name, edge.upstream_column) for edge in output.column_edges if edge.kind == "indirect"]
    assert indirect == [("s", "x"), ("s", "y")]


@pytest.mark.parametrize(
    ("sql", "wanted"),
    [
        ("INSERT INTO t (a) WITH q AS (SELECT * FROM s) SELECT x FROM q WHERE y", []),
        ("INSERT INTO t VALUES (1, 2); UPDATE t SET a = b; SELECT * FROM s", []),
        ("INSERT INTO t SELECT x FROM s; INSERT INTO t SELECT y FROM s", ["t"]),
        ("CREATE TABLE t AS SELECT * FROM s", ["s"]),
    ],
)
def test_schema_is_looked_up_once_and_only_when_needed(sql, wanted):
    asked = []
    read(sql, "postgres", columns_of=lambda dataset: asked.append(dataset.name))
    assert asked == wanted


@pytest.mark.parametrize(
    ("sql", "names", "is_parsed"),
    [
        ("SELECT 1 AS one, * FROM pair; -- done", ("one", "a", "b"), True),
        ("SELECT x, * FROM unknown", None, True),
        ("SELECT FROM WHERE (", None, False),
        ("DELETE FROM pair", None, False),
        ("", None, False),
    ],
)
def test_query_has_all_its_columns_in_order(sql, names, is_parsed):
    traced = trace_query(sql, namespace="db", dialect="fabric", columns_of=lambda dataset: SCHEMAS.get(dataset.name))
    assert (traced.columns, traced.is_parsed) == (names, is_parsed)


@pytest.mark.parametrize(
    ("dialect", "sql", "expected"),
    [
        ("mssql", "INSERT pair WITH (TABLOCK) (b, a) SELECT v, w FROM src", "b<src.v a<src.w"),
        ("oracle", "INSERT INTO pair PARTITION (p1) (b, a) SELECT v, w FROM src", "b<src.v a<src.w"),
        ("mssql", "INSERT t (c) SELECT doc.value('.', 'int') FROM src", "c<?"),
        ("postgres", "INSERT INTO t (c) SELECT row_to_json(pair) FROM pair", "c<pair.a c<pair.b"),
        ("postgres", "INSERT INTO t (c, d) SELECT user, src FROM src", "d<src.src"),
        ("postgres", "INSERT INTO t (c, d) SELECT p, q FROM src, unnest(src.v, src.w) u (p, q)", "c<src.v d<src.w"),
        ("postgres", "CREATE TABLE t AS SELECT v, w FROM src; ALTER TABLE t DROP COLUMN v", "w<src.w"),
        ("spark", "CREATE TEMP VIEW w USING jdbc OPTIONS (dbtable 'x'); INSERT INTO t (c) SELECT v FROM w", "c<?"),
        ("bigquery", "CREATE TEMP TABLE w AS SELECT v FROM src; INSERT t (c) SELECT v FROM `_SESSION.w`", "c<src.v"),
    ],
)
def test_column_gets_no_source_that_it_does_not_have(dialect, sql, expected):
    assert columns(sql, dialect) == expected


@pytest.mark.parametrize(
    ("dialect", "expression", "name"),
    [
        ("postgres", "date_trunc('day', v)", "date_trunc"),
        ("postgres", "string_agg(v, ',')", "string_agg"),
        ("postgres", "trim(v)", "btrim"),
        ("postgres", "(SELECT max(v) FROM src)", "max"),
        ("mysql", "aes_decrypt(v, 0xC0FFEE)", "_col_0"),
    ],
)
def test_column_with_no_alias_has_the_databases_name_unless_that_holds_a_key(dialect, expression, name):
    assert columns(f"CREATE TABLE t AS SELECT {expression} FROM src", dialect) == f"{name}<src.v"
