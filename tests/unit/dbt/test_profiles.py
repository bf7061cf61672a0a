import pytest

from pipeledger.dbt.profiles import find_warehouse


def namespace(tmp_path, outputs, adapter="postgres", arguments=None, nodes=None, **variables):
    (tmp_path / "dbt_project.yml").write_text("{name: shop, profile: main}")
    (tmp_path / "profiles.yml").write_text(f"main:\n  target: a\n  outputs: {{{outputs}}}")
    manifest = {"metadata": {"project_name": "shop", "adapter_type": adapter}, "nodes": nodes}
    return find_warehouse(manifest, arguments or {}, [tmp_path], variables).namespace


@pytest.mark.parametrize(
    ("adapter", "settings", "wanted"),
    [
        ("postgres", "host: DB.example.com", "postgres://db.example.com:5432"),
        ("redshift", "host: dw.example.com, port: 5439", "redshift://dw.example.com:5439"),
        ("snowflake", "account: acme-main", "snowflake://acme-main"),
        ("snowflake", "account: xy123", "snowflake://xy123.us-west-1.aws"),
        ("snowflake", "account: xy123.eu-west-1", "snowflake://xy123.eu-west-1.aws"),
        ("bigquery", "project: acme", "bigquery"),
        ("databricks", "host: 'https://adb.example.com/', port: 443", "databricks://adb.example.com"),
        ("sqlserver", "server: sql.example.com", "mssql://sql.example.com:1433"),
        ("athena", "region_name: eu-west-1", "awsathena://athena.eu-west-1.amazonaws.com"),
        ("duckdb", "path: 'md:shop?motherduck_token=made-up'", "duckdb://md:shop"),
    ],
)
def test_server_is_named_as_openlineage_names_it(tmp_path, adapter, settings, wanted):
    assert namespace(tmp_path, f"a: {{type: {adapter}, {settings}}}", adapter) == wanted


@pytest.mark.parametrize(
    ("host", "wanted"),
    [
        ("{{ env_var('HOST') }}.example.com", "postgres://eu.example.com:5432"),
        ("{{ env_var('OTHER', 'fallback') | as_text }}", "postgres://fallback:5432"),
        ("{{ env_var('OTHER') }}", "default"),
        ("{{ env_var('DBT_ENV_SECRET_HOST') }}", "default"),
        ("{{ 'a' if true else 'b' }}", "default"),
    ],
)
def test_host_that_cannot_be_rendered_is_not_guessed(tmp_path, host, wanted):
    assert namespace(tmp_path, f'a: {{type: postgres, host: "{host}"}}', HOST="eu", DBT_ENV_SECRET_HOST="x") == wanted


def test_target_is_the_invocations_or_else_the_one_that_holds_the_models(tmp_path):
    outputs = ", ".join(f"{name}: {{type: postgres, host: {name}, dbname: dw, schema: {name}}}" for name in "ab")
    nodes = {"m": {"database": "dw", "schema": "b_finance"}}
    assert namespace(tmp_path, outputs) == "postgres://a:5432"
    assert namespace(tmp_path, outputs, arguments={"target": "b"}) == "postgres://b:5432"
    assert namespace(tmp_path, outputs, DBT_TARGET="b") == "postgres://b:5432"
    assert namespace(tmp_path, outputs, nodes=nodes) == "postgres://b:5432"


@pytest.mark.parametrize("outputs", ["a: {type: snowflake, account: x}", "a: [", "a: 3"])
def test_profile_that_does_not_fit_gives_no_server(tmp_path, outputs):
    assert namespace(tmp_path, outputs) == "default"
