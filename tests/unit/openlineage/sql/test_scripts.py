import pytest

from pipeledger.openlineage.sql import Execution, read_script
from tests.support.sql_lineage import columns, read, tables


@pytest.mark.parametrize(
    ("dialect", "make", "name"),
    [
        ("postgres", "CREATE TEMP TABLE w ON COMMIT DROP AS SELECT v AS n FROM src", "pg_temp.w"),
        ("postgres", "SELECT v AS n INTO TEMP w FROM src", "w"),
        ("postgres", "CREATE TEMP VIEW w (n) AS SELECT v FROM src", "w"),
        ("postgres", "CREATE TEMP TABLE w (k int, n int); INSERT INTO w SELECT 1, v FROM src", "w"),
        ("postgres", "CREATE TEMP TABLE w AS SELECT v FROM src; ALTER TABLE w RENAME COLUMN v TO n", "w"),
        ("postgres", "CREATE TEMP TABLE u AS SELECT v n FROM src; ALTER TABLE u RENAME TO w", "w"),
        ("postgres", "CREATE TEMP TABLE u AS SELECT * FROM src; CREATE TEMP TABLE w AS SELECT v n FROM u", "w"),
        (
            "postgres",
            "CREATE TEMP TABLE w AS SELECT 1 k; ALTER TABLE w ADD n int; UPDATE w SET n = s.v FROM src s",
            "w",
        ),
        ("redshift", "DROP TABLE IF EXISTS w; CREATE TEMP TABLE w DISTKEY (n) AS SELECT v n FROM src", "w"),
        ("redshift", "CREATE TABLE #w AS SELECT v n FROM src", "#w"),
        ("mysql", "DROP TEMPORARY TABLE IF EXISTS w; CREATE TEMPORARY TABLE w SELECT v n FROM src", "w"),
        ("teradata", "CREATE VOLATILE TABLE w, NO LOG AS (SEL v AS n FROM src) WITH DATA ON COMMIT PRESERVE ROWS", "w"),
        ("mssql", "IF OBJECT_ID('tempdb..#w') IS NOT NULL DROP TABLE #w SELECT n = v INTO #w FROM src", "tempdb..#w"),
        ("sqlserver", "DECLARE @w TABLE (k int IDENTITY, n int) INSERT @w SELECT v FROM src", "@w"),
        ("bigquery", "CREATE TEMP TABLE w AS SELECT v n FROM src", "_SESSION.w"),
        ("spark", "CREATE OR REPLACE GLOBAL TEMPORARY VIEW w AS SELECT v n FROM src", "global_temp.w"),
        ("databricks", "CACHE TABLE w AS SELECT v n FROM src", "w"),
        ("snowflake", "CREATE OR REPLACE TEMPORARY TABLE s.w AS SELECT v n FROM src", "S.W"),
        ("sqlite", "CREATE TABLE temp.w AS SELECT v n FROM src", "w"),
    ],
)
def test_temporary_table_is_traced_through(dialect, make, name):
    sql = f"{make}; INSERT INTO dst (c) SELECT n FROM {name}"
    assert (tables(sql, dialect), columns(sql, dialect)) == ("dst<src", "c<src.v")
    assert [one.name.lower() for one in read(sql, dialect).inputs] == ["src"]


FILL = "CREATE TABLE m.next AS SELECT v FROM src; "


@pytest.mark.parametrize(
    ("dialect", "swap"),
    [
        ("postgres", "DROP TABLE m.live; ALTER TABLE m.next RENAME TO live"),
        (
            "postgres",
            "DROP TABLE IF EXISTS m.old; ALTER TABLE m.live RENAME TO old; ALTER TABLE m.next RENAME TO live;"
            "DROP TABLE m.old CASCADE",
        ),
        ("mysql", "RENAME TABLE m.live TO m.old, m.next TO m.live; DROP TABLE m.old"),
        ("mysql", "DROP TABLE m.live; ALTER TABLE m.next RENAME m.live"),
        ("snowflake", "ALTER TABLE m.live SWAP WITH m.next; DROP TABLE m.next"),
        ("snowflake", "CREATE OR REPLACE TABLE m.live CLONE m.next COPY GRANTS; DROP TABLE m.next"),
        ("bigquery", "CREATE OR REPLACE TABLE m.live COPY m.next; DROP TABLE m.next"),
        ("clickhouse", "EXCHANGE TABLES m.live AND m.next; DROP TABLE m.next"),
        ("mssql", "DROP TABLE m.live EXEC sp_rename 'm.next', 'live'"),
        ("mssql", "ALTER TABLE m.next SWITCH TO m.live PARTITION 3 DROP TABLE m.next"),
        ("oracle", "ALTER TABLE m.live EXCHANGE PARTITION p1 WITH TABLE m.next; DROP TABLE m.next"),
        ("redshift", "ALTER TABLE m.live APPEND FROM m.next; DROP TABLE m.next"),
    ],
)
def test_table_swapped_into_place_is_written_from_the_sources(dialect, swap):
    assert (tables(FILL + swap, dialect), columns(FILL + swap, dialect)) == ("m.live<src", "v<src.v")


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("CREATE TABLE a AS TABLE s; INSERT INTO b TABLE a", "a<s b<a"),
        ("DROP TABLE IF EXISTS a; CREATE TABLE a AS TABLE s; INSERT INTO b SELECT * FROM a; DROP TABLE a", "b<s"),
        ("INSERT INTO b SELECT * FROM a; DROP TABLE a, c", "-a -c b<a"),
        ("ALTER TABLE a RENAME TO b", "-a b<a"),
        ("ALTER TABLE x.a SET SCHEMA y", "-x.a y.a<x.a"),
        ("DROP TABLE a; CREATE TABLE a (x int)", ""),
        ("TRUNCATE a, b; CREATE TABLE c (LIKE a); CREATE TABLE d AS SELECT * FROM a WHERE 1 = 0", ""),
        ("CREATE MATERIALIZED VIEW v AS SELECT x FROM a WITH NO DATA", ""),
        ("CREATE TABLE n (x int); DROP TABLE a; ALTER TABLE n RENAME TO a", ""),
        ("REFRESH MATERIALIZED VIEW CONCURRENTLY v", "v<"),
        ("CREATE TEMP TABLE a AS SELECT * FROM a; INSERT INTO b SELECT * FROM a; DROP TABLE a", "b<a"),
        (
            "CREATE TEMP TABLE w AS SELECT x FROM a; INSERT INTO b SELECT x FROM w; TRUNCATE w;"
            "INSERT INTO w SELECT x FROM c; INSERT INTO d SELECT x FROM w",
            "b<a d<c",
        ),
        ("WITH gone AS (DELETE FROM a WHERE old RETURNING *) INSERT INTO b SELECT * FROM gone", "a< b<a"),
        ("WITH unused AS (SELECT 1 FROM a) INSERT INTO b VALUES (1)", "b<"),
        ("INSERT INTO a DEFAULT VALUES", "a<"),
        ("UPDATE a SET x = o.x FROM a o WHERE o.id = a.parent", "a<a"),
        ("EXPLAIN INSERT INTO a SELECT * FROM b; GRANT SELECT ON a TO r; CREATE INDEX ON a (x)", ""),
        ("DROP TABLE a; CALL rebuild()", ""),
    ],
)
def test_script_leaves_what_the_database_would(sql, expected):
    assert tables(sql, "postgres") == expected


@pytest.mark.parametrize(
    ("dialect", "sql", "expected"),
    [
        ("mssql", "UPDATE TOP (5) d SET d.n += s.n FROM dim d WITH (ROWLOCK) JOIN s ON s.k = d.k", "dim<s"),
        ("mssql", "UPDATE dim SET n = 1 FROM dim d JOIN s ON s.k = d.k", "dim<s"),
        ("mssql", "DELETE FROM d FROM dim d JOIN s ON s.k = d.k", "dim<s"),
        ("mssql", "DELETE dim WHERE k IN (SELECT k FROM s)", "dim<s"),
        ("mssql", "WITH c AS (SELECT ROW_NUMBER() OVER (ORDER BY k) r FROM dim) DELETE FROM c WHERE r > 1", "dim<"),
        ("mssql", "DELETE FROM a OUTPUT deleted.k INTO log (k) WHERE k < 3", "a< log<a"),
        ("mssql", "INSERT INTO a SELECT x FROM s (NOLOCK)", "a<s"),
        ("postgres", "INSERT INTO a SELECT x FROM s ON CONFLICT (lower(x)) WHERE live DO NOTHING", "a<s"),
        ("mssql", "INSERT INTO a EXEC fetch_rows", "a<"),
        ("mysql", "UPDATE a x JOIN b y ON x.k = y.k JOIN c ON c.k = x.k SET x.n = c.n, y.n = c.n", "a<c b<c"),
        ("mysql", "UPDATE a, b SET b.n = a.n WHERE a.k = b.k", "b<a"),
        ("mysql", "DELETE FROM x, y USING a x JOIN b y ON x.k = y.k JOIN c ON c.k = x.k", "a<c b<c"),
        ("mysql", "REPLACE INTO a SET n = (SELECT max(n) FROM b)", "a<b"),
        ("teradata", "UPDATE x FROM a AS x, b SET n = b.n WHERE x.k = b.k", "a<b"),
        ("oracle", "INSERT FIRST WHEN n > 0 THEN INTO a (x) VALUES (n) ELSE INTO b SELECT n FROM s", "a<s b<s"),
        ("oracle", "INSERT INTO a SELECT seq.nextval FROM dual", "a<"),
        ("hive", "FROM s INSERT OVERWRITE TABLE a SELECT x WHERE x > 1 INSERT INTO b SELECT y", "a<s b<s"),
        ("bigquery", "INSERT my-project.d.a SELECT i.x FROM `p.d.s` t, t.items i", "my-project.d.a<p.d.s"),
        ("bigquery", "CREATE TABLE my-1.d.a PARTITION BY x OPTIONS (o = 1) AS SELECT x FROM d.s", "my-1.d.a<d.s"),
        ("bigquery", "CREATE TABLE FUNCTION d.f(n INT64) AS SELECT x FROM d.s", ""),
        ("clickhouse", "INSERT INTO a SELECT x FROM s FINAL", "a<s"),
        ("clickhouse", "INSERT INTO a (x) VALUES", "a<"),
        ("redshift", "MERGE INTO a USING s ON a.k = s.k REMOVE DUPLICATES", "a<s"),
        ("teradata", "CREATE TABLE a AS s WITH DATA; LOCKING ROW FOR ACCESS INS b SELECT x FROM s", "a<s b<s"),
        ("databricks", "REPLACE TABLE a AS SELECT x FROM s", "a<s"),
        ("snowflake", "INSERT INTO a SELECT x FROM TABLE('m.s')", "a<m.s"),
        ("snowflake", "INSERT INTO IDENTIFIER('m.a') SELECT x FROM s", "m.a<s"),
    ],
)
def test_targets_are_found(dialect, sql, expected):
    assert tables(sql, dialect) == expected


@pytest.mark.parametrize(
    ("dialect", "change", "expected"),
    [
        ("postgres", 'SET LOCAL search_path TO "$user", Fin', "dw.fin.t"),
        ("postgres", "SET search_path = fin; RESET search_path", "dw.main.t"),
        ("snowflake", "USE ROLE loader; USE DATABASE other", "other.public.t"),
        ("snowflake", "USE other.fin", "other.fin.t"),
        ("mssql", "USE [other]\nGO\n", "other.main.t"),
        ("mysql", "USE other", "other.t"),
        ("databricks", "USE CATALOG other; USE fin", "other.fin.t"),
        ("trino", "USE fin", "dw.fin.t"),
        ("oracle", "ALTER SESSION SET CURRENT_SCHEMA = fin", "dw.fin.t"),
    ],
)
def test_use_moves_the_tables_after_it(dialect, change, expected):
    assert tables(f"{change}; INSERT INTO t VALUES (1)", dialect, database="dw", schema="main") == f"{expected}<"


def test_search_path_finds_a_table_in_the_first_schema_that_has_it():
    sql = "SET search_path = a, b; CREATE TABLE t AS SELECT x FROM s"
    assert tables(sql, "postgres", columns_of=lambda dataset: ["x"] if dataset.name == "b.s" else None) == "a.t<b.s"


A, B, C = (f"INSERT INTO {name} VALUES (1)" for name in "abc")


@pytest.mark.parametrize(
    ("dialect", "sql", "expected"),
    [
        ("postgres", f"{A}; BEGIN; {B}; DROP TABLE a; ROLLBACK; {C}", "a< c<"),
        ("postgres", f"BEGIN; {A}; SAVEPOINT s; {B}; ROLLBACK TO SAVEPOINT s; END", "a<"),
        ("mysql", f"START TRANSACTION; {A}; CREATE TABLE x (n int); {B}; ROLLBACK", "a<"),
        ("postgres", f"DO $$ DECLARE n int; BEGIN SELECT 1 INTO n; IF n > 0 THEN {A}; END IF; END $$; {B}", "a< b<"),
        ("postgres", f"CREATE FUNCTION f() RETURNS void AS $f$ {A}; $f$ LANGUAGE sql; {B}", "b<"),
        ("mssql", f"BEGIN TRY BEGIN TRAN {A} {B} COMMIT END TRY BEGIN CATCH ROLLBACK {C} END CATCH", "a< b<"),
        ("mssql", f"SET NOCOUNT ON BEGIN TRAN {A} IF @@ERROR <> 0 BEGIN ROLLBACK END ELSE COMMIT {B}", "a< b<"),
        ("mssql", f"CREATE OR ALTER PROC p AS {A}; {B}\nGO 2\n{C}", "c<"),
        ("mssql", f"EXEC('{A}') EXEC sp_executesql N'{B}'", "a< b<"),
        ("bigquery", f"BEGIN DECLARE n INT64; {A}; EXCEPTION WHEN ERROR THEN {B}; END; {C}", "a< c<"),
        ("bigquery", f"CREATE PROCEDURE d.p() BEGIN IF x THEN {A}; END IF; {B}; END; {C}", "c<"),
        ("oracle", f"DECLARE n NUMBER; BEGIN FOR r IN (SELECT 1 FROM s) LOOP {A}; END LOOP; END;\n/\n{B}", "a< b<"),
        ("snowflake", f"EXECUTE IMMEDIATE $$ BEGIN {A}; END; $$", "a<"),
        ("sqlite", f"CREATE TRIGGER g AFTER INSERT ON x BEGIN {A}; {B}; END; {C}", "c<"),
    ],
)
def test_only_what_runs_and_is_committed_counts(dialect, sql, expected):
    assert tables(sql, dialect) == expected


def test_row_count_follows_a_rename_and_skips_a_delete():
    texts = [("CREATE TABLE n AS SELECT 1", 3), ("DELETE FROM n WHERE x", 9), ("INSERT INTO n VALUES (1)", 1)]
    executions = [Execution(*text) for text in [*texts, ("ALTER TABLE n RENAME TO t", -1)]]
    [output] = read_script(executions, namespace="db").detail.outputs
    assert (output.dataset.name, output.rows) == ("t", 4)
