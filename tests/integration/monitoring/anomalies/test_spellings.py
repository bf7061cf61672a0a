import pytest

from tests.support.clock import at
from tests.support.past_runs import flow, past_run
from tests.support.sql import column
from tests.support.volumes import gate

TABLE = "snowflake://acme-main/DW.S.ORDERS"


@pytest.mark.parametrize(("kind", "is_change"), [("string(10)", False), ("string(5)", True)])
def test_gate_and_alert_agree_on_a_schema_that_is_spelled_anew(sqlite_url, clock, kind, is_change):
    schemas = (("ID", "NUMBER"), ("MAIL", "VARCHAR(10)")), (("id", "bigint"), ("mail", kind))
    for hour, columns in enumerate(schemas):
        clock.store(past_run("etl", at(f"2026-08-03 0{hour}:30"), detail=flow(outputs=[TABLE], columns=columns)))
    result = gate("ORDERS", check_schema=True)
    clock.tick()
    assert (result.verdict == "block", len(column(sqlite_url, "SELECT kind FROM meta_alerts"))) == (is_change,) * 2
