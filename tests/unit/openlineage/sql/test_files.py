import pytest

from tests.support.sql_lineage import columns, read, tables


@pytest.mark.parametrize(
    ("dialect", "sql", "expected"),
    [
        ("postgres", "COPY t (a, b) FROM '/in/t.csv' WITH (FORMAT csv)", "t<file:///in/t.csv"),
        ("postgres", "COPY t FROM STDIN", "t<"),
        ("postgres", "COPY (SELECT a FROM t) TO STDOUT", ""),
        ("postgres", "COPY t TO '/out/t.csv'", "file:///out/t.csv<t"),
        ("redshift", "COPY t FROM 's3://b/in/' IAM_ROLE default NOLOAD", ""),
        ("redshift", "UNLOAD ('SELECT a FROM t WHERE b = ''x''') TO 's3://b/out/'", "s3://b/out<t"),
        ("snowflake", "COPY INTO t FROM @m.landing/day=1/ PATTERN = '.*'", "t<@m.landing/day=1"),
        ("snowflake", "CREATE STAGE g URL = 'gcs://b/in/'; COPY INTO t FROM (SELECT $1 FROM @g/x)", "t<gs://b/in/x"),
        ("snowflake", "PUT file:///in/*.csv @g; COPY INTO @g FROM t", "@g<t"),
        ("snowflake", "CREATE EXTERNAL TABLE t WITH LOCATION = @g/in FILE_FORMAT = (TYPE = CSV)", "t<@g/in"),
        (
            "databricks",
            "COPY INTO t FROM 'abfss://c@a.dfs.core.windows.net/in'",
            "t<abfss://c@a.dfs.core.windows.net/in",
        ),
        ("spark", "INSERT INTO t SELECT * FROM parquet.`s3a://b/in`", "t<s3://b/in"),
        ("spark", "CREATE TEMP VIEW v USING csv OPTIONS (path 's3://b/in'); INSERT INTO t TABLE v", "t<s3://b/in"),
        ("hive", "INSERT OVERWRITE DIRECTORY 's3://b/out' STORED AS orc SELECT a FROM t", "s3://b/out<t"),
        ("hive", "LOAD DATA INPATH 'hdfs://n/in' OVERWRITE INTO TABLE t", "t<hdfs://n/in"),
        ("athena", "CREATE EXTERNAL TABLE `t` (a int) LOCATION 's3://b/in'", "t<s3://b/in"),
        ("athena", "CREATE EXTERNAL TABLE IF NOT EXISTS t (a int) LOCATION 's3://b/in'", ""),
        ("athena", "UNLOAD (SELECT a FROM t) TO 's3://b/out' WITH (format = 'PARQUET')", "s3://b/out<t"),
        ("mysql", "LOAD DATA LOCAL INFILE '/in/t' REPLACE INTO TABLE t FIELDS TERMINATED BY ';'", "t<file:///in/t"),
        ("mysql", "SELECT a INTO OUTFILE '/out/t' FIELDS TERMINATED BY ',' FROM t", "file:///out/t<t"),
        ("mssql", "BULK INSERT t FROM '/in/t' WITH (FIRSTROW = 2)", "t<file:///in/t"),
        ("bigquery", "LOAD DATA INTO d.t FROM FILES (uris = ['gs://b/1', 'gs://b/2'])", "d.t<gs://b/1,gs://b/2"),
        ("bigquery", "EXPORT DATA OPTIONS (uri = 'gs://b/*.csv') AS SELECT a FROM d.t", "gs://b/*.csv<d.t"),
        ("databricks", "DELETE FROM delta.`s3://key:secret@b/t` WHERE k IN (SELECT k FROM s)", "s3://b/t<s"),
        ("snowflake", "INSERT INTO t SELECT $1 FROM @g (FILE_FORMAT => f)", "t<@g"),
        ("duckdb", "CREATE TABLE t AS FROM read_parquet('s3://b/in.parquet')", "t<s3://b/in.parquet"),
    ],
)
def test_loads_and_exports(dialect, sql, expected):
    assert tables(sql, dialect) == expected


def test_columns_of_an_export_are_traced_and_those_of_a_load_are_not():
    assert columns("UNLOAD ('SELECT x AS y FROM s') TO 's3://b/o'", "redshift") == "y<s.x"
    assert columns("COPY t FROM 's3://b/o'", "redshift") == "*<?"


@pytest.mark.parametrize(
    "source",
    [
        "'s3://b/in' CREDENTIALS 'aws_access_key_id=hunter2;aws_secret_access_key=hunter2'",
        "'s3://hunter2:hunter2@b/in'",
        "'s3://key:12/hunter2+x@b/in'",
        "'s3://hunter2:12#hunter2@b/in'",
        "'https://b.example.com/in?GoogleAccessId=a@b.example.com&Signature=hunter2'",
        "'https://b.example.com/in%3Fsig%3Dhunter2'",
        "'azure://a.blob.core.windows.net/c/in?sig=hunter2'",
        "'abfss://user:hunter2@a.dfs.core.windows.net/in'",
        "'jdbc:mysql://db/x?password=hunter2'",
        "'host=db password=hunter2'",
        "'user/hunter2@db'",
        "PROGRAM 'fetch --key hunter2 /in'",
    ],
)
@pytest.mark.parametrize("template", ["COPY t FROM {}", "COPY t TO {}"])
def test_no_credential_reaches_a_name(template, source):
    detail = read(template.format(source), "redshift")
    assert "hunter2" not in repr(detail)
    assert "t" in [one.name for one in (*detail.inputs, *(output.dataset for output in detail.outputs))]
