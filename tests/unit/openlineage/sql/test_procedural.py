"""Variables, calls, routines and control flow."""

import pytest

from tests.support.sql_lineage import columns, tables

LOAD = "INSERT INTO dst (c, d) SELECT cutoff, v FROM src"


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("bigquery", f"DECLARE other, cutoff DATE; {LOAD}"),
        ("databricks", f"DECLARE OR REPLACE VARIABLE cutoff DATE; {LOAD}"),
        ("postgres", f"DO $$ DECLARE n int; cutoff date := now(); BEGIN {LOAD}; END $$"),
        ("oracle", f"DECLARE cutoff DATE; BEGIN {LOAD}; END;"),
        ("oracle", f"BEGIN FOR cutoff IN 1..3 LOOP {LOAD}; END LOOP; END;"),
    ],
)
def test_variable_is_not_taken_for_a_column(dialect, sql):
    assert columns(sql, dialect) == "c<? d<src.v"


def test_known_column_wins_over_a_variable():
    assert columns("DECLARE net INT64; CREATE TABLE dst AS SELECT net FROM sale", "bigquery") == "net<sale.net"


def test_variable_ends_with_its_block():
    assert columns(f"DO $$ DECLARE cutoff int; BEGIN NULL; END $$; {LOAD}", "postgres") == "c<src.cutoff d<src.v"


@pytest.mark.parametrize(
    ("dialect", "heading"),
    [
        ("snowflake", "CREATE PROCEDURE p() RETURNS int LANGUAGE SQL AS DECLARE n int; m int; BEGIN"),
        ("snowflake", "CREATE TASK t SCHEDULE = '5 minute' AS DECLARE n int; BEGIN"),
        ("mysql", "CREATE PROCEDURE p() BEGIN DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; END;"),
    ],
)
def test_routine_with_declarations_does_not_run(dialect, heading):
    assert tables(f"{heading} DROP TABLE a; INSERT INTO b VALUES (1); END; {LOAD}", dialect) == "dst<src"


@pytest.mark.parametrize(
    ("dialect", "call", "expected"),
    [
        ("postgres", "SELECT etl.rebuild('a')", ""),
        ("postgres", "DO $$ BEGIN PERFORM rebuild(); END $$", ""),
        ("mssql", "INSERT INTO log EXEC rebuild", "log<"),
        ("mssql", "EXEC sp_rename @old, 'a'", ""),
        ("postgres", "SELECT tidy(x) FROM b; SELECT now()", "-a"),
    ],
)
def test_call_may_have_made_a_dropped_table_again(dialect, call, expected):
    assert tables(f"DROP TABLE a; {call}", dialect) == expected


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("mssql", f"OPEN c WHILE @@FETCH_STATUS = 0 BEGIN {LOAD} FETCH NEXT FROM c INTO @k END"),
        ("mssql", f"{LOAD} ORDER BY v OFFSET 0 ROWS FETCH NEXT 5 ROWS ONLY"),
        ("mssql", f"BEGIN TRAN {LOAD} GOTO done; failed: ROLLBACK; done: COMMIT"),
        ("mssql", f"DISABLE TRIGGER g ON dst; {LOAD}; ENABLE TRIGGER g ON dst"),
        ("oracle", f"BEGIN FORALL i IN 1..ids.COUNT {LOAD}; END;"),
        ("oracle", f"{LOAD} LOG ERRORS INTO bad REJECT LIMIT UNLIMITED"),
        (
            "oracle",
            "MERGE INTO dst USING src ON (dst.k = src.k) WHEN MATCHED THEN UPDATE SET c = src.v DELETE WHERE src.v = 0 "
            "WHEN NOT MATCHED THEN INSERT (c) VALUES (src.v)",
        ),
        ("postgres", f"EXPLAIN ANALYZE VERBOSE {LOAD}"),
        ("postgres", f"EXPLAIN (BUFFERS, ANALYZE) {LOAD}; EXPLAIN (ANALYZE off) INSERT INTO a VALUES (1)"),
    ],
)
def test_load_is_found_among_what_surrounds_it(dialect, sql):
    assert tables(sql, dialect) == "dst<src"


@pytest.mark.parametrize(
    ("dialect", "name"),
    [
        ("hive", "stage_${hivevar:day}"),
        ("hive", "${env}_stage"),
        ("postgres", "stage_%(day)s"),
        ("mssql", "$(Db).dbo.a"),
    ],
)
def test_name_with_a_variable_in_it_is_no_dataset(dialect, name):
    assert tables(f"INSERT INTO dst SELECT v FROM {name}; DROP TABLE {name}", dialect).endswith("2 unparsed")
    assert tables(f"DROP TABLE {name}", dialect) == "1 unparsed"
