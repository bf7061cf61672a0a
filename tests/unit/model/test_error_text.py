"""The samples have the form of dbt 1.10's output on PostgreSQL and DuckDB, and of what each tool wraps it in."""

import json
import time

import pytest

from pipeledger.model.cutting import cut_error
from pipeledger.model.events import Failure
from pipeledger.model.failures import failure_from_text, with_output
from pipeledger.model.preparation import Preparer, Scope
from pipeledger.model.redaction import Redactor
from pipeledger.model.terminal import plain_text

EXITED = Failure("AirflowException", "Bash command failed. The command returned a non-zero exit code 1.")
POSTGRES = """Database Error in model revenue (models/revenue.sql)
  column "amout" does not exist
  LINE 13: select id, sum(amout) as total from "postgres"."analytics"."...
                          ^
  HINT:  Perhaps you meant to reference the column "stg_orders.amount".
  compiled code at target/run/shop/models/revenue.sql"""
DUCKDB = """Runtime Error in model revenue (models/revenue.sql)
  Binder Error: Referenced column "amout" not found in FROM clause!
  Candidate bindings: "amount"
\x20\x20
  LINE 11: select id, sum(amout) as total from "d"."main"."stg_orders" group by 1
                          ^^^^^"""
STATUS = "3 of 4 ERROR creating sql table model analytics.revenue ........ [\x1b[31mERROR\x1b[0m in 0.02s]"
FAILURE = "\x1b[31mFailure in model revenue (models/revenue.sql)\x1b[0m"
WARNING = ["\x1b[33mWarning in test not_null_id (models/s.yml)\x1b[0m", "Got 1 result, configured to warn if != 0", ""]
DONE = "Done. PASS=1 WARN=0 ERROR=1 SKIP=1 NO-OP=0 TOTAL=4"


def logged(*messages):
    return "".join(f"\x1b[0m02:45:52  {message}\n" for message in messages)


def as_json(*messages):
    return "".join(json.dumps({"data": {}, "info": {"msg": message}}) + "\n" for message in messages)


def command(error, size, log=logged):
    ending = ["", "  compiled code at target/compiled/shop/models/revenue.sql", "", *WARNING * size, DONE]
    return with_output(EXITED, log(*[STATUS] * size, FAILURE, f"  {error}", *ending))


def dagster(error, size):
    start = f"The dbt CLI process with command\n\n`dbt build --select {'shop.a ' * 60}`\n\nfailed with exit code `1`."
    parts = [start, "Errors parsed from dbt logs:", *[STATUS] * size, FAILURE, f"  {error}"]
    return failure_from_text("DagsterDbtCliRuntimeError", "\n\n".join(parts))


def cosmos(error, size):
    tests = "unique_orders_id: Got 1 result, configured to fail if != 0\n" * size
    return failure_from_text("CosmosDbtRunError", f"dbt invocation completed with errors: {tests}revenue: {error}")


def prepared(failure):
    preparer = Preparer(Scope(), Redactor())
    failure = preparer.declared(failure)
    assert preparer.declared(failure) == failure
    assert len(failure.message) <= 1_000
    return failure


def summary(failure):
    text = cut_error(f"build: {failure.error_type}: {prepared(failure).message}", 500)
    assert len(text) <= 500
    return text


@pytest.mark.parametrize("size", [1, 30, 1_000])
@pytest.mark.parametrize("error", [POSTGRES, DUCKDB], ids=["postgres", "duckdb"])
@pytest.mark.parametrize("shape", [command, lambda *given: command(*given, as_json), dagster, cosmos])
def test_databases_error_survives_both_cuts(shape, error, size):
    text = summary(shape(error, size))
    assert "\n".join(error.splitlines()[:2]) in text
    assert "\x1b" not in text


def test_failed_dbt_test_is_named_once_without_the_warnings():
    failure = "\x1b[31mFailure in test unique_id (models/s.yml)\x1b[0m", "  Got 1 result, configured to fail if != 0"
    assert prepared(with_output(EXITED, logged(*failure, "", *WARNING, DONE) * 2)).message.splitlines()[2:] == [
        "Failure in test unique_id (models/s.yml)",
        "  Got 1 result, configured to fail if != 0",
    ]


def test_error_of_a_command_after_dbt_is_kept_too():
    output = logged(f"  {POSTGRES}", DONE) + "Traceback (most recent call last):\nKeyError: 'id'\n"
    assert summary(with_output(EXITED, output)).endswith("\nKeyError: 'id'")


def test_code_comes_from_the_databases_error():
    assert command(POSTGRES, 1).code == "not_found"


@pytest.mark.parametrize(
    "cause",
    ["Caused by: org.postgresql.util.PSQLException: ERROR: no space", "ORA-00942: table or view does not exist"],
)
def test_cause_among_a_stack_survives(cause):
    stack = "\tat org.apache.spark.sql.Dataset.collect(Dataset.scala:3)\n" * 40
    text = f"Job aborted.\n{stack}{cause}\n{stack}"
    assert cause in summary(Failure("Py4JJavaError", text))
    assert cause in summary(with_output(EXITED, text))


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("\x1b[1;38;5;9mred\x1b(B\x1b[m \x1b]8;;http://a\x1b\\link\x1b]8;;\x07\x1b[2K\x1b", "red link"),
        (r"b'\x1b[31mred\u001b[0m'", "b'red'"),
        ("\r 10%|#  |\r 90%|###|\rfailed\r\nwait |\rwait /\r\r\n", "failed\nwait /\n"),
        ('invalid integer: "12\r"', 'invalid integer: "12\n"'),
        ("one\r\ntwo", "one\r\ntwo"),
    ],
)
def test_plain_text(text, plain):
    assert plain_text(text) == plain


def test_code_inside_a_secret_does_not_hide_it():
    text = "pass\x1b[0mword=made-up-7q postgresql:\x1b[1m//etl:made-up-7q@db/shop"
    failure = prepared(Failure("Error", text, stack_trace=text))
    assert failure.message == failure.stack_trace == "password=*** postgresql://etl:***@db/shop"


def test_secret_where_reading_stops_is_not_shown_in_part():
    for padding in range(19_940, 19_985, 3):
        text = f"{POSTGRES}\n".ljust(padding, "\n") + "KeyError: postgresql://etl:made-up-7q@db/shop" + "\n" * 99
        assert "made" not in prepared(Failure("Error", text)).message


@pytest.mark.parametrize("unit", ["\x1b[1;", "\x1b]", "a\r", "Error: exit code 1 ", "Database Error in a b ("])
def test_time_is_linear(unit):
    started = time.process_time()
    prepared(Failure("Error", unit * (300_000 // len(unit))))
    assert time.process_time() - started < 2
