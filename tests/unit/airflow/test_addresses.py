import pytest

from pipeledger_airflow.addresses import ServerSettings, ui_address


@pytest.mark.parametrize(
    ("settings", "address"),
    [
        ({}, "http://localhost:8080"),
        ({"base_url": "https://example.com/airflow/", "port": "9090"}, "https://example.com/airflow"),
        ({"host": "0.0.0.0", "port": "9090"}, "http://localhost:9090"),
        ({"host": "10.0.0.5", "port": "443", "has_tls": True}, "https://10.0.0.5"),
        ({"host": "::1", "port": "8080"}, "http://[::1]:8080"),
        ({"base_url": "/airflow", "port": "9090"}, "http://localhost:9090/airflow"),
        ({"port": "8080", "execution_api": "http://127.0.0.1:9191/execution/"}, "http://127.0.0.1:9191"),
        ({"execution_api": "https://ana:made-up@example.com/team/execution"}, "https://example.com/team"),
        ({"port": "9090", "execution_api": "http://example.com:7070/execution/"}, "http://example.com:9090"),
        ({"execution_api": "http://airflow-apiserver:8080/execution/"}, "http://localhost:8080"),
        ({"execution_api": "http://api.airflow.svc.cluster.local:8081/execution/"}, "http://localhost:8081"),
        ({"port": "many", "execution_api": "http://example.com:port/"}, "http://localhost:8080"),
    ],
)
def test_address_is_the_base_url_or_else_where_the_server_listens(settings, address):
    assert ui_address(ServerSettings(**settings)) == address
