import pytest

from pipeledger.model.datasets import dataset_named, parse_dataset
from pipeledger.model.ids import DatasetId
from pipeledger.rules.dataset_identity import closest, matches_pattern, tail_of, tails_for
from pipeledger.rules.dataset_spellings import is_same_dataset, same_dataset_pairs, spelling_tails

ATHENA = "awsathena://athena.eu-west-1.amazonaws.com"
ENDPOINT = "redshift://dw.{}.eu-west-1.redshift.amazonaws.com/shop/public/orders"

# The names are those of the providers' hooks and asset converters, and then those of the first release.
SAME = [
    ("databricks://h/Main/Sales/Orders", "databricks://h:443", "main.sales.orders"),
    (f"{ATHENA}/awsdatacatalog/db/t", ATHENA, "AwsDataCatalog.db.t"),
    ("cassandra://h/space/t", "cassandra://h:9042", "space.t"),
    ("trino://h/cat/s/t", "trino://h:8080", "cat.s.t"),
    ("presto://H/cat/s/t", "presto://h:8080", "cat.s.t"),
    ("teradata://h/db/t", "teradata://h:1025", "db.t"),
    ("hive://h/db/t", "hive://h:10000", "db.t"),
    ("vertica://h/db/s/t", "vertica://h:5433", "db.s.t"),
    ("mongodb://h/db/things", "mongodb://h:27017", "db.things"),
    ("oracle://h/erp/hr/staff", "oracle://h:1521", "erp.HR.STAFF"),
    ("mssql://h/shop/dbo/orders", "mssql://h:1433", "Shop.dbo.Orders"),
    ("snowflake://xy123/db/s/t", "snowflake://xy123.us-west-1.aws", "DB.S.T"),
    ("snowflake://xy123.eu-west-1/db/s/t", "snowflake://xy123.eu-west-1.aws", "DB.S.T"),
    (ENDPOINT.format("abc123"), "redshift://dw.eu-west-1:5439", "shop.public.orders"),
    ("hdfs://nn:8020/data/orders", "hdfs://nn:8020", "data/orders"),
    ("databricks://h/cat/s/t", "databricks://h", "cat/s/t"),
    ("mongodb://h/db/fs.files", "mongodb://h", "db/fs.files"),
    ("mariadb://h/db/t", "mariadb://h", "db/t"),
    ("mssql://h/instance/db/s/t", "mssql://h:1433", "instance.db.s.t"),
]


@pytest.mark.parametrize(("uri", "namespace", "name"), SAME)
def test_spellings_of_a_table_find_each_other(uri, namespace, name):
    asset, other = parse_dataset(uri), dataset_named(namespace, name)
    assert same_dataset_pairs([asset, other]) == [tuple(sorted([asset, other]))]
    for one in (asset, other):
        assert {tail_of(asset.name), tail_of(other.name)} <= spelling_tails(one)
    assert tail_of(other.name) in tails_for(uri)
    assert closest(uri, [other]) == [other]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("trino://h/cat/s/t", "trino://h:8443/cat/s/t"),
        ("trino://h/cat/s/t", "presto://h/cat/s/t"),
        ("databricks://h/cat/s/t", "databricks://other/cat/s/t"),
        ("postgres://h/db/s/t", "postgres://h/db/s/T"),
        ("mysql://h/db/t", "mysql://h/db/T"),
        ("mongodb://h/db/t", "mongodb://h/db/T"),
        ("snowflake://xy123/db/s/t", "snowflake://xy123.eu-west-1/db/s/t"),
        (ENDPOINT.format("abc123"), ENDPOINT.format("def456")),
        ("hdfs://nn/a/b", "hdfs://nn/a.b"),
        ("s3://lake/a/b", "s3://lake/a.b"),
    ],
)
def test_other_tables_stay_apart(one, other):
    assert not is_same_dataset(parse_dataset(one), parse_dataset(other))


@pytest.mark.parametrize("name", ["cat/s/orders_2026", "cat.s.orders_2026"])
def test_pattern_matches_a_table_as_either_release_stored_it(name):
    assert matches_pattern("databricks://h/cat/s/orders_*", DatasetId("databricks://h", name))
    assert not matches_pattern("databricks://h/cat/other/*", DatasetId("databricks://h", name))
