"""The values of secret variables are masked, unless they are ordinary words."""

import json

import pytest

from pipeledger.model.preparation import Preparer, Scope
from pipeledger.model.redaction import Redactor
from pipeledger.model.times import EPOCH
from tests.support.past_runs import flow, past_run


@pytest.mark.parametrize(
    ("name", "value", "quoted"),
    [
        ("DB_PASSWORD", "hunter2", "hunter2"),
        ("PGPASSWORD", "correct horse", "correct horse"),
        ("DB_PASSWORD", "made/up&1", "made%2Fup%261"),
        ("DB_PASSWORD", 'made"up\n1', r"made\"up\n1"),
        ("DB_PASSWORD", "hunter2", "aHVudGVyMg=="),
        ("DB_PASSWORD", "$UPERMAN", "$UPERMAN"),
        ("DB_PASSWORD", "/Otter53", "/Otter53"),
        ("DBT_ENV_SECRET_SNOWFLAKE", "blue-otter", "blue-otter"),
        *[(name, "hunter2", "hunter2") for name in ("SECRET_DB", "TOKEN_GITHUB", "PASSWORD_DB_USER")],
        *[(name, "hunter2", "hunter2") for name in ("DBPASS", "PGPASS", "SFTPPASS")],
        ("STRIPE_KEY", "xK9madeUp7qZr4", "xK9madeUp7qZr4"),
        ("AIRFLOW__CORE__FERNET_KEY", "made-up-key=", "made-up-key="),
        ("AIRFLOW_CONN_SHOP", "postgres://etl:made%40up1@db:5432/shop", "made@up1"),
        ("AIRFLOW_CONN_SHOP", json.dumps({"login": "etl", "password": "made-up1"}), "made-up1"),
        ("AIRFLOW_CONN_LAKE", "aws://?extra=%7B%22aws_secret_access_key%22%3A+%22made-up1%22%7D", "made-up1"),
        ("WAREHOUSE", "Server=db;Uid=etl;Pwd=made-up1;", "made-up1"),
        ("ALERT_WEBHOOK", "https://chat.example.com/a/b", "https://chat.example.com/a/b"),
    ],
)
def test_value_is_masked_from_when_it_is_set(name, value, quoted, monkeypatch):
    redactor, text = Redactor(), f"the server refused {quoted} twice"
    assert redactor.text(text) == text
    monkeypatch.setenv(name, value)
    assert redactor.text(text) == "the server refused *** twice"


@pytest.mark.parametrize(
    "variables",
    [
        {"POSTGRES_PASSWORD": "airflow", "DB_PASSWORD": "postgres", "API_TOKEN": "5432"},
        {"AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": "postgresql://my_shop:my_shop@db/airflow"},
        {"POSTGRES_PASSWORD": "my_shop", "POSTGRES_DB": "my_shop"},
        {"PWD": "/opt/airflow", "GOOGLE_APPLICATION_CREDENTIALS": "/opt/airflow"},
        {"TOKEN_URL": "https://login.example.com", "SECRET_NAME": "my_shop", "SORT_KEY": "created_at"},
        {"DB_PASSWORD": "y_shop"},
        {"TOKEN_BUCKET": "my_shop", "PROXY_BYPASS": "login.example.com", "PGPASS": "/opt/airflow"},
    ],
)
def test_common_values_spoil_no_text(variables, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    text = "/opt/airflow: postgres at 5432 has no my_shop.created_at; see https://login.example.com"
    assert Redactor().text(text) == text


@pytest.mark.parametrize("password", ["airflow", "orders_2026", "Warehouse2026"])
def test_chosen_password_changes_no_name_or_id(password, monkeypatch):
    events = past_run(password, EPOCH, node=password, native_id=password, detail=flow([password], [f"{password}.a"]))
    before = Preparer(Scope(), Redactor()).prepare(events)
    monkeypatch.setenv("DB_PASSWORD", password)
    assert Preparer(Scope(), Redactor()).prepare(events) == before


def test_host_that_dbt_keeps_secret_still_names_datasets(monkeypatch):
    monkeypatch.setenv("DBT_ENV_SECRET_PG", "shop.c9ak4ci2q3.example.com")
    assert Redactor().name("postgres://shop.c9ak4ci2q3.example.com") == "postgres://shop.c9ak4ci2q3.example.com"


def test_cached_name_is_masked_once_its_variable_is_set(monkeypatch):
    preparer, events = Preparer(Scope(), Redactor()), past_run("p", EPOCH, detail=flow(["feeds/xK9madeUp7qZr4/orders"]))
    assert "madeUp" in repr(preparer.prepare(events))
    monkeypatch.setenv("FEED_TOKEN", "xK9madeUp7qZr4")
    assert "madeUp" not in repr(preparer.prepare(events))
