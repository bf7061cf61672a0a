import random

import pytest

from pipeledger.openlineage.sql import Execution, read_script, splitting
from tests.support.sql_lineage import columns, read, tables

DIALECTS = "generic postgres redshift mysql sqlite mssql oracle snowflake bigquery databricks trino athena duckdb"
DIALECTS = [*DIALECTS.split(), "clickhouse", "teradata", "hive", "no such dialect", None]
GOOD = "INSERT INTO a SELECT x FROM s"


@pytest.mark.parametrize("dialect", DIALECTS)
def test_bind_parameters_are_constants(dialect):
    for bind in ("?", "%s", "%(day)s", ":day", ":1", "$1", "@day", "{day:Date}"):
        sql = f"INSERT INTO t (a, b) SELECT x, {bind} FROM s WHERE d>{bind} AND k IN {bind} LIMIT {bind}"
        expected = "a<s.x b<?" if (dialect, bind) == ("snowflake", "$1") else "a<s.x"  # there it is also a column
        assert columns(sql, dialect) == expected, bind


@pytest.mark.parametrize(
    ("dialect", "value", "expected"),
    [
        ("postgres", "x %s", "a<s.s a<s.x"),
        ("postgres", "x ? 'k' AND y::int[] = z[1:n]", "a<s.n a<s.x a<s.y a<s.z"),
        ("snowflake", "x:k.l::int", "a<s.x"),
        ("postgres", "x || '%s; :k' || E'\\';' || $q$';$q$ /* /* ; */ ' */", "a<s.x"),
        ("mysql", "concat(x, 'it\\'s;', \"y;\") # ;'\n", "a<s.x"),
        ("oracle", "x || q'[it's;]' || q'#';#'", "a<s.x"),
        ("bigquery", "concat(x, '''a';\n''')", "a<s.x"),
    ],
)
def test_operators_quotes_and_comments_are_no_parameters(dialect, value, expected):
    assert columns(f"INSERT INTO t (a) SELECT {value} FROM s", dialect) == expected


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        (f"SELEC ((; {GOOD}; INSERT INTO b SELECT FROM WHERE", "a<s 2 unparsed"),
        (f"{GOOD}; SELECT 'open", "a<s 1 unparsed"),
        ("DROP TABLE a, b; CREATE TABLE a AS SELECT ) FROM s", "-b 1 unparsed"),
        ("DROP TABLE a; RECREATE a", "1 unparsed"),
        ("CREATE TEMP TABLE w AS SELECT + FROM; INSERT INTO a SELECT x FROM w", "a< 1 unparsed"),
        ("INSERT INTO a SELECT x FROM %(table)s", "a< 1 unparsed"),
    ],
)
def test_unparsed_statement_costs_only_itself(sql, expected):
    assert tables(sql, "postgres") == expected


def test_temporary_table_that_an_unparsed_statement_names_is_untraced():
    sql = "CREATE TEMP TABLE w (x int); FILL w; INSERT INTO a (x) SELECT x FROM w"
    assert [edge.kind for edge in read(sql, "postgres").outputs[0].column_edges] == ["untraced"]


def test_sql_is_never_logged(caplog):
    caplog.set_level("DEBUG")
    read("SELECT json_extract(x, '$[hunter2'); WITH hunter2 SHOW x; UPDATE STATS hunter2", "mysql")
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(
    ("hard", "expected"),
    [
        ("SELECT " + "(" * 5_000 + "1" + ")" * 5_000, "1 unparsed"),
        ("SELECT " + "ARRAY[" * 30 + "1 1", "1 unparsed"),
        ("SELECT 1 FROM t " + "JOIN t " * 40 + "(", "1 unparsed"),
        ("INSERT INTO b VALUES " + ", ".join(["(1, 'x;', NULL)"] * 50_000), "b<"),
        ("DELETE FROM b WHERE k IN (" + "1, " * 200_000 + "1)", "b<"),
        ("INSERT INTO b " + " UNION ALL ".join(["SELECT x FROM s"] * 1_200), "b<s"),
        ("INSERT INTO b SELECT " + "x + " * 2_000 + "1 FROM s", "b<s"),
    ],
    ids=["brackets", "arrays", "joins", "rows", "list", "unions", "sums"],
)
def test_huge_statement_is_read_or_given_up(hard, expected):
    assert tables(f"{hard}; {GOOD}", "postgres") == f"a<s {expected}"


def test_long_chain_of_temporary_tables_is_traced():
    chain = "".join(f"CREATE TEMP TABLE w{n + 1} AS SELECT x + x AS x FROM w{n};" for n in range(1_100))
    assert columns(f"{chain} CREATE TABLE t AS SELECT x FROM w1100", "postgres") == "x<w0.x"


def test_script_that_is_cut_short_reports_no_drop(monkeypatch):
    monkeypatch.setattr(splitting, "MAX_TOKENS", 14)
    assert (
        tables(f"DROP TABLE b; {GOOD}; DELETE FROM cut_off WHERE k; CREATE TABLE b (x int)", "mysql")
        == "a<s 1 unparsed"
    )


def test_statements_after_the_time_is_up_are_counted():
    assert read_script([Execution(f"{GOOD}; {GOOD}")], namespace="db", seconds=-1).unparsed == 2


def test_scrambled_script_raises_nothing_and_spares_the_statement_before():
    parts = """CREATE TEMP TABLE w ( x int ) ; WITH q AS ( SELECT * FROM w JOIN v USING ( x ) ) UPDATE v SET x = ? ;
    ALTER TABLE w RENAME TO v ; COPY v FROM 's3://b' ; BEGIN IF x THEN MERGE INTO v USING w ON x WHEN MATCHED THEN
    DELETE ; END IF ; EXEC sp_rename 'v' , '' ; DO $$ $$ ; INSERT ALL INTO v SELECT 1 ; GO USE""".split()  # noqa: SIM905
    chance = random.Random(5)
    for _ in range(150):
        sql = " ".join(chance.choice(parts) if chance.random() < 0.15 else part for part in parts)
        detail = read(f"{GOOD}; {sql}", chance.choice(DIALECTS))
        assert "a" in [one.dataset.name.lower() for one in detail.outputs], sql
