import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeledger.model.datasets import dataset_label, parse_dataset

SECRET = "xK9madeUp7q"


@pytest.mark.parametrize(
    ("text", "namespace", "name"),
    [
        ("postgres://db:5432/shop/public/orders", "postgres://db:5432", "shop.public.orders"),
        (f"postgresql+psycopg2://me:{SECRET}@DB/shop/public/orders", "postgres://db:5432", "shop.public.orders"),
        ("s3a://lake/gold/x/", "s3://lake", "gold/x"),
        ("file:///tmp/x", "file", "/tmp/x"),
        ("bigquery://p/d/t", "bigquery", "p.d.t"),
        ("databricks://h/cat/s/t", "databricks://h", "cat.s.t"),
        ("awsathena://athena.eu-west-1.amazonaws.com/c/db/t", "awsathena://athena.eu-west-1.amazonaws.com", "c.db.t"),
        ("cassandra://h:9042/space/t", "cassandra://h:9042", "space.t"),
        ("presto://h:8080/cat/s/t", "presto://h:8080", "cat.s.t"),
        ("vertica://h:5433/db/s/t", "vertica://h:5433", "db.s.t"),
        ("mongodb://h:27017/db/things", "mongodb://h:27017", "db.things"),
        ("mariadb://h/db/t", "mysql://h:3306", "db.t"),
        ("mssql://h/instance/db/s/t", "mssql://h:1433", "db.s.t"),
        ("kafka://h:9092/a.topic", "kafka://h:9092", "a.topic"),
        ("sqlite:////data/wh.db/orders", "sqlite:///data/wh.db", "orders"),
        ("gold.revenue", "default", "gold.revenue"),
    ],
)
def test_dataset_names(text, namespace, name):
    found = parse_dataset(text)
    assert (found.namespace, found.name) == (namespace, name)
    assert parse_dataset(dataset_label(found)) == found


def test_password_that_starts_like_a_port_is_dropped():
    uri = f"postgres://etl:123/{SECRET}@db/shop/orders"
    assert dataset_label(parse_dataset(uri)) == "postgres://db:5432/shop.orders"
    assert parse_dataset("oracle://db:1521/hr.staff@link").name == "hr.staff@link"


@settings(max_examples=300)
@given(st.sampled_from(["postgres", "s3", "abfss", "x"]), st.text("ab:/@?.1[]", max_size=14))
def test_any_uri_is_a_dataset_without_its_password(scheme, rest):
    assert SECRET not in dataset_label(parse_dataset(f"{scheme}://me:{SECRET}@host/{rest}"))
