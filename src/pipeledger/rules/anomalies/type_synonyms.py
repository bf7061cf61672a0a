"""Each family of databases' other names for a type, and the precisions that go without saying.

A line has a type, and after the colon what else stands for it. `text` is that name with any parameters, which are kept;
`text()` is the name with none; `text(*)` is the name with any, which mean nothing. A type that is given with parameters
is what the names mean where they have none.
"""

#: These hold wherever a family does not say otherwise. The last three are what Spark calls any database's types.
STANDARD = """
    int: integer
    decimal: dec, numeric
    boolean: bool
    double: double precision
    varchar: character varying, char varying
    char: character
    timestamp: timestamp without time zone
    timestamp with time zone: timestamptz
    time: time without time zone
    time with time zone: timetz
    tinyint: byte
    smallint: short
    bigint: long
"""
_POSTGRES_AND_REDSHIFT = """
    smallint: int2
    int: int4
    bigint: int8
    real: float4, float(24)
    double: float8, float(), float(53)
    timestamp(6): timestamp
    timestamp with time zone(6): timestamp with time zone
    time(6): time
    time with time zone(6): time with time zone
"""
_POSTGRES = """
    smallint: smallserial, serial2
    int: serial, serial4
    bigint: bigserial, serial8
    char: bpchar
    char(1): char
    bit varying: varbit
    bit(1): bit
"""
_REDSHIFT = """
    varchar: text, nvarchar, national character varying
    varchar(256): varchar
    varchar(65535): varchar(max)
    char: nchar, national character, bpchar
    char(1): char
    decimal(18,0): decimal
    varbyte: varbinary, binary varying
"""
_SNOWFLAKE = """
    decimal: number, fixed
    decimal(38,0): decimal, int, bigint, smallint, tinyint, byteint
    double: float, float4, float8, real
    varchar: string, text, nvarchar, nvarchar2, varchar2, nchar varying
    varchar(16777216): varchar
    varchar: nchar, char
    varchar(1): char(), character(), nchar()
    binary: varbinary
    binary(8388608): binary
    timestamp: timestamp_ntz, timestampntz, datetime
    timestamp with time zone: timestamp_tz
    timestamp_ltz: timestampltz, timestamp with local time zone
    timestamp(9): timestamp
    timestamp with time zone(9): timestamp with time zone
    timestamp_ltz(9): timestamp_ltz
    time(9): time
"""
_BIGQUERY = """
    int: int64, smallint, bigint, tinyint, byteint
    double: float64, float
    bignumeric: bigdecimal
    decimal(38,9): decimal
    struct: record
"""
_MYSQL = """
    tinyint(1): boolean
    tinyint: int1, tinyint(4), tinyint(3)
    smallint: int2, smallint(*)
    mediumint: int3, middleint, mediumint(*)
    int: int4, int(*)
    bigint: int8, bigint(*)
    decimal: fixed
    decimal(10,0): decimal
    double: real, float8
    float: float4
    varchar: nvarchar, national varchar
    char: nchar, national char
    char(1): char
    binary(1): binary
    bit(1): bit
    datetime(0): datetime
    timestamp(0): timestamp
    time(0): time
    year: year(4)
"""
_SQL_SERVER = """
    decimal(18,0): decimal
    double: float(), float(53)
    real: float(24)
    nvarchar: national character varying, national char varying
    nchar: national character, national char
    varbinary: binary varying
    varchar(max): varchar(-1)
    nvarchar(max): nvarchar(-1)
    varbinary(max): varbinary(-1)
    char(1): char
    nchar(1): nchar
    rowversion: timestamp
    datetime2(7): datetime2
    datetimeoffset(7): datetimeoffset
    time(7): time
"""
_SPARK = """
    float: real
    decimal(10,0): decimal
    timestamp: timestamp_ltz
"""
_TRINO = """
    real: float
    varchar: string, varchar(2147483647)
    varbinary: binary
    struct: row
    char(1): char
    decimal(38,0): decimal
    timestamp(3): timestamp
    timestamp with time zone(3): timestamp with time zone
    time(3): time
    time with time zone(3): time with time zone
"""
_ORACLE = """
    number: decimal
    number(38,0): int, smallint, decimal
    varchar: varchar2
    nvarchar2: national character varying, national char varying, nchar varying
    nchar: national character, national char
    char(1): char
    nchar(1): nchar
    float(126): float, double
    float(63): real
    long varchar: long
    timestamp(6): timestamp
    timestamp with time zone(6): timestamp with time zone
    timestamp with local time zone(6): timestamp with local time zone
"""
_DUCKDB = """
    tinyint: int1
    smallint: int2
    int: int4, signed
    bigint: int8
    real: float4, float
    double: float8
    varchar: char, bpchar, text, string, varchar(*)
    decimal(18,3): decimal
    timestamp: datetime
    blob: bytea, binary, varbinary
"""
#: By the schemes of the family's namespaces.
FAMILIES = {
    "postgres postgresql": _POSTGRES_AND_REDSHIFT + _POSTGRES,
    "redshift": _POSTGRES_AND_REDSHIFT + _REDSHIFT,
    "snowflake": _SNOWFLAKE,
    "bigquery": _BIGQUERY,
    "mysql mariadb": _MYSQL,
    "mssql sqlserver synapse fabric": _SQL_SERVER,
    "spark hive databricks unitycatalog dbfs hdfs s3 s3a gs abfss wasbs file arn glue iceberg delta": _SPARK,
    "trino presto awsathena": _TRINO,
    "oracle": _ORACLE,
    "duckdb": _DUCKDB,
}
