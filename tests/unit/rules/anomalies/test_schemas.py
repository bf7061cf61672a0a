import pytest

from pipeledger.rules.anomalies.schemas import compare


def test_change_names_what_was_dropped_retyped_and_added():
    change = compare(
        [("id", "int"), ("note", "text"), ("sum", "int")], [("id", "int"), ("sum", "real"), ("at", "date")]
    )
    assert change.describe() == "Dropped: note. Retyped: sum (int to real). Added: at."
    assert change.is_breaking


def test_added_column_breaks_nothing():
    assert not compare([("id", "int")], [("id", "int"), ("at", "date")]).is_breaking


def test_order_spelling_and_unknown_types_are_no_change():
    before = [("id", "INT"), ("sum", "decimal(10, 2)"), ("note", ""), ("at", "date")]
    assert compare(before, [("at", ""), ("note", "text"), ("sum", "DECIMAL(10,2)"), ("id", "int")]) is None


def test_long_list_of_columns_is_cut():
    assert compare([], [(f"c{n}", "int") for n in range(1_020)]).describe().endswith("c19 and 1,000 more.")


def test_twenty_columns_are_all_named():
    assert compare([], [(f"c{n}", "int") for n in range(20)]).describe().endswith("c18, c19.")
    assert compare([], [(f"c{n}", "int") for n in range(21)]).describe().endswith("c19 and 1 more.")


def test_dropped_or_retyped_column_alone_is_breaking():
    before = [("id", "int"), ("note", "text")]
    dropped = compare(before, before[:1])
    assert (dropped.is_breaking, dropped.columns_before, dropped.columns_after) == (True, 2, 1)
    assert compare(before, [("id", "bigint"), ("note", "text")]).is_breaking


def pairs(text):
    rows = (line.split(":", 1) for line in text.strip().splitlines())
    return [(scheme.strip(), *pair.strip().split(" / ")) for scheme, rest in rows for pair in rest.split(";")]


SAME = """
    snowflake: VARCHAR / TEXT; string / VARCHAR(16777216); NUMBER / int; bigint / NUMERIC(38, 0); float / DOUBLE
    snowflake: DATETIME / TIMESTAMP_NTZ(9); char / varchar(1); character varying(5) / TEXT(5); fixed(9) / number(9,0)
    postgres: int4 / integer; serial8 / bigint; varchar(5) / character varying (5); _int4 / integer[]; ARRAY / _text
    postgres: timestamptz / timestamp(6) with time zone; float8 / double precision; bpchar(2) / character(2)
    postgres: numeric(10) / decimal(10,0); USER-DEFINED / mood; bool / boolean; timestamp / timestamp without time zone
    redshift: text / character varying(256); numeric / decimal(18,0); varchar(max) / varchar(65535)
    bigquery: INTEGER / INT64; FLOAT / FLOAT64; RECORD / STRUCT<a INT64>
    bigquery: ARRAY<STRUCT<a BOOL>> / array<struct<a boolean>>
    mysql: int(11) / integer; bool / tinyint(1); bigint(20) unsigned / BIGINT UNSIGNED; datetime / datetime(0)
    mssql: nvarchar(-1) / NVARCHAR(MAX); float / double precision; datetime2 / datetime2(7); timestamp / rowversion
    hive: long / bigint; decimal / decimal(10,0); map<string, long> / MAP<STRING,BIGINT>
    hive: struct<`a`: int> / struct<a int>
    trino: row(a integer) / struct<a:int>; timestamp / timestamp(3); array(varchar) / array<string>
    oracle: VARCHAR2(10 BYTE) / varchar(10); INTEGER / NUMBER(*,0); NUMBER(5) / decimal(5,0); float / FLOAT(126)
    default: integer / INT; long / bigint; unknown / date
"""
DIFFERENT = """
    snowflake: varchar(10) / text(5); NUMBER / NUMBER(10,2); timestamp_ntz / timestamp_tz; varchar / varchar(5)
    postgres: int4 / int8; varchar(10) / varchar(5); timestamp / timestamptz; real / float; int / int[]; text / varchar
    redshift: int / bigint; text / varchar(max)
    bigquery: INT64 / FLOAT64; NUMERIC / BIGNUMERIC; DATETIME / TIMESTAMP; ARRAY<INT64> / ARRAY<STRING>; RECORD / STRING
    mysql: int / int unsigned; text / varchar(255); datetime / timestamp; tinyint(1) / tinyint; float / double
    mssql: varchar(10) / nvarchar(10); datetime / datetime2; real / float
    hive: int / long; struct<long:int> / struct<bigint:int>; struct<a int> / struct<b int>; timestamp / timestamp_ntz
    trino: timestamp / timestamp(6); integer / bigint
    oracle: NUMBER / INTEGER; long / bigint; VARCHAR2(10) / VARCHAR2(10 CHAR)
    default: int8 / bigint; varchar / text; int32 / int64
"""


@pytest.mark.parametrize(("text", "is_change"), [(SAME, False), (DIFFERENT, True)], ids=["same", "different"])
def test_types_are_compared_as_their_database_does(text, is_change):
    both_ways = [(scheme, *order) for scheme, *kinds in pairs(text) for order in (kinds, kinds[::-1])]
    assert [
        (scheme, old, new)
        for scheme, old, new in both_ways
        if bool(compare([("a", old)], [("a", new)], f"{scheme}://host")) != is_change
    ] == []


def test_case_and_quotes_of_a_name_are_no_change_unless_they_tell_columns_apart():
    assert compare([("ID", "int"), ('"Sum"', "int")], [("id", "int"), ("sum", "real")]).describe() == (
        "Retyped: sum (int to real)."
    )
    assert compare([("ID", "int"), ("id", "int")], [("id", "int")]).describe() == "Dropped: ID."
    assert compare([("ID", "int")], [("id", "int"), ("Id", "int")]).describe() == "Added: Id."
    assert compare([("ID", "int")], [("id", "int")], "kafka://broker").describe() == "Dropped: ID. Added: id."
