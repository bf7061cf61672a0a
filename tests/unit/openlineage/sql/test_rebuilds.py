"""Tables and schemas that are emptied, renamed and swapped."""

import pytest

from tests.support.sql_lineage import columns, tables


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("postgres", "DELETE FROM a"),
        ("bigquery", "DELETE FROM d.a WHERE TRUE"),
        ("mssql", "DELETE a WHERE 1 = 1"),
        ("postgres", "INSERT INTO a SELECT v FROM src LIMIT 0"),
        ("spark", "INSERT OVERWRITE TABLE a SELECT v FROM src WHERE 1 <> 1"),
        ("postgres", "CREATE TABLE a AS SELECT v FROM src WHERE v > 0 AND (1 = 0)"),
        ("oracle", "CREATE TABLE a AS SELECT v FROM src WHERE ROWNUM < 1"),
        ("oracle", "CREATE MATERIALIZED VIEW a BUILD DEFERRED AS SELECT v FROM src"),
        ("oracle", "DROP MATERIALIZED VIEW LOG ON a; DROP MATERIALIZED VIEW b PRESERVE TABLE"),
    ],
)
def test_nothing_is_refreshed_or_dropped(dialect, sql):
    assert tables(sql, dialect) == ""


@pytest.mark.parametrize(
    ("dialect", "sql", "expected"),
    [
        ("postgres", "INSERT INTO a SELECT v FROM src WHERE 1 = 0 OR v > 0", "a<src"),
        ("postgres", "INSERT INTO a SELECT count(*) FROM src WHERE false", "a<src"),
        ("oracle", "INSERT INTO a SELECT v FROM src WHERE ROWNUM = 1 AND ROWNUM < 2", "a<src"),
        ("postgres", "DELETE FROM a; INSERT INTO a SELECT v FROM src", "a<src"),
        ("mssql", "DELETE FROM a OUTPUT deleted.k INTO log (k)", "log<a"),
    ],
)
def test_rows_that_may_come_are_a_write(dialect, sql, expected):
    assert tables(sql, dialect) == expected


@pytest.mark.parametrize(
    ("dialect", "swap"),
    [
        ("postgres", "ALTER SCHEMA m RENAME TO old; ALTER SCHEMA n RENAME TO m; DROP SCHEMA old CASCADE"),
        ("postgres", "SELECT 1 FROM m.other; DROP SCHEMA m CASCADE; ALTER SCHEMA n RENAME TO m"),
        ("postgres", "CREATE TABLE m.t AS TABLE n.t; DROP SCHEMA IF EXISTS x, n CASCADE"),
        ("snowflake", "ALTER SCHEMA m SWAP WITH n"),
        ("snowflake", "CREATE OR REPLACE TABLE m.t COPY GRANTS CLONE n.t; DROP TABLE n.t"),
    ],
)
def test_table_built_in_another_schema_ends_in_its_place(dialect, swap):
    sql = f"CREATE TABLE n.t AS SELECT v FROM r.src; {swap}"
    assert (tables(sql, dialect), columns(sql, dialect)) == ("m.t<r.src", "v<r.src.v")


def test_rename_in_bigquery_stays_in_a_dataset_that_is_inside_the_backticks():
    sql = "CREATE TABLE `p.d.n` AS SELECT v FROM `p.d.s`; DROP TABLE `p.d.t`; ALTER TABLE `p.d.n` RENAME TO t"
    assert tables(sql, "bigquery") == "p.d.t<p.d.s"


def test_columns_follow_the_rename_of_a_table_made_like_an_unknown_one():
    sql = "CREATE TABLE n LIKE t; INSERT INTO n (c) SELECT v FROM src; RENAME TABLE t TO o, n TO t; DROP TABLE o"
    assert columns(sql, "mysql") == "c<src.v"


@pytest.mark.parametrize(
    ("arguments", "database", "expected"),
    [
        ("@newname = 't', @objname = 'm.n'", None, "-m.n m.t<m.n"),
        ("'dw.m.n', 't'", "DW", "-dw.m.n dw.m.t<dw.m.n"),
        ("'m.n.c', 'd'", "dw", ""),
        ("'dbo.n.c', 'd'", None, ""),
        ("'sale.net', 'gross'", None, ""),
        ("'n.c', 'd', @objtype = 'COLUMN'", None, ""),
        ("'dbo.PK_n', 'PK_t', 'OBJECT'", None, ""),
    ],
)
def test_sp_rename_moves_only_tables(arguments, database, expected):
    assert tables(f"EXEC sp_rename {arguments}", "mssql", database=database) == expected


@pytest.mark.parametrize(
    ("dialect", "change", "expected"),
    [
        ("postgres", "BEGIN; SET LOCAL search_path = fin; COMMIT", "main"),
        ("postgres", "BEGIN; SET LOCAL search_path = fin; ROLLBACK", "main"),
        ("postgres", "BEGIN; SET LOCAL search_path = x; SET search_path = fin; COMMIT", "fin"),
        ("postgres", "SELECT pg_catalog.set_config('search_path', 'Fin, public', false)", "fin"),
        ("postgres", "SELECT set_config('search_path', 'fin', true); COMMIT", "main"),
        ("snowflake", "CREATE OR REPLACE SCHEMA fin", "fin"),
        ("postgres", "CREATE SCHEMA fin", "main"),
    ],
)
def test_current_schema_lasts_as_long_as_in_the_database(dialect, change, expected):
    assert tables(f"{change}; INSERT INTO t VALUES (1)", dialect, schema="main") == f"{expected}.t<"
