import pytest

from pipeledger.model.failures import error_code
from pipeledger.rules.incidents.outages import outage_key

LIBPQ = 'connection to server at "{}" (10.0.0.{}), port {} failed: Connection refused'
URLLIB = (
    "HTTPSConnectionPool(host='{}', port=443): Max retries exceeded with url: /v1/{} "
    "(Caused by NewConnectionError('<HTTPSConnection object at 0x7f{}>: Connection refused'))"
)


def key(message, kind="OperationalError", environment="prod"):
    return outage_key(environment, error_code(kind, message), kind, message)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (LIBPQ.format("db", 1, 5432), LIBPQ.format("db", 2, 5432)),
        (URLLIB.format("api", "orders", "aa"), URLLIB.format("api", "users", "bb")),
        ("could not connect to warehouse:5439 for orders", "could not connect to warehouse:5439 for users"),
        ("Can't connect to MySQL server on 'db' (timed out)", "Can't connect to MySQL server on 'db' (timed out)"),
        ("Unauthorized at 2026-08-03T02:00:01Z", "Unauthorized at 2026-08-03T02:10:44Z"),
    ],
)
def test_reports_of_one_outage_share_a_key(one, other):
    assert key(one) == key(other) is not None


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (LIBPQ.format("db", 1, 5432), LIBPQ.format("replica", 1, 5432)),
        (LIBPQ.format("db", 1, 5432), LIBPQ.format("db", 1, 5433)),
        (URLLIB.format("api", "orders", "aa"), URLLIB.format("crm", "orders", "aa")),
        ("permission denied for table orders", "permission denied for table users"),
    ],
)
def test_other_servers_and_other_refusals_are_other_outages(one, other):
    assert key(one) != key(other)


def test_environments_are_apart_and_other_errors_are_no_outage():
    assert key(LIBPQ.format("db", 1, 5432)) != key(LIBPQ.format("db", 1, 5432), environment="staging")
    assert key("division by zero at db:5432") is None
