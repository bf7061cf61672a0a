import subprocess
import sys

import pytest

from pipeledger.model.events import Failure
from pipeledger.model.failures import failure_from_exception, only_gives_exit_status, with_output
from pipeledger.model.preparation import MESSAGE_LIMIT, Preparer, Scope
from pipeledger.model.redaction import Redactor

EXITED = Failure("AirflowException", "exit code 1")
HEAD = "exit code 1\nLast output:\n"


def prepared(output, failure=EXITED, mask=None):
    preparer = Preparer(Scope(), Redactor(mask=mask))
    failure = preparer.declared(with_output(failure, output))
    assert preparer.declared(failure) == failure
    assert len(failure.message) <= MESSAGE_LIMIT
    return failure.message


@pytest.mark.parametrize(
    ("message", "says_little"),
    [
        ("Bash command failed. The command returned a non-zero exit code 1.", True),
        (f"Command '['python', '{'x' * 5_000}']' returned non-zero exit status 2.", True),
        ("Command '['dbt']' died with <Signals.SIGKILL: 9>.", True),
        ("SSH operator error: exit status = 1", True),
        ("Docker container failed: {'StatusCode': 1}", True),
        ("Cannot execute: spark-submit job.py. Error code is: 1.", True),
        ("Pod load-x1 returned a failure.\nremote_pod: {'kind': 'Pod',\n 'a': 1,\n 'b': 2}", True),
        ("the source is empty", False),
        ("exit code 1\nTraceback:\n  line 3\nKeyError: 'id'", False),
        (f"{HEAD}once", False),
    ],
    ids=range(10),
)
def test_errors_that_only_give_an_exit_status(message, says_little):
    assert only_gives_exit_status(Failure("Error", message)) is says_little


def test_last_ten_lines_are_kept_without_colours_or_blank_lines():
    output = "".join(f"\x1b[31mline {number}\x1b[0m\n\n" for number in range(100_000))
    assert prepared(output) == HEAD + "\n".join(f"line {number}" for number in range(99_990, 100_000))


def test_long_message_gives_way_to_the_last_line():
    message = prepared("earlier\n" + "ERROR " * 10_000, Failure("CalledProcessError", "Command " * 1_000))
    assert message.startswith("Command Command")
    assert message.partition("…\nLast output:\n")[2].startswith("ERROR ERROR")


def test_no_output_changes_nothing():
    assert with_output(EXITED, " \n\n") == EXITED


def test_pods_definition_makes_room_for_its_output():
    failure = Failure("AirflowException", "Pod a returned a failure.\nremote_pod: {'env': []}")
    assert prepared("no such table", failure) == "Pod a returned a failure.\nLast output:\nno such table"


def test_key_that_begins_before_the_last_lines_is_masked():
    key = "-----BEGIN PRIVATE KEY-----\n" + "bWFkZS11cC1rZXk\n" * 50 + "-----END PRIVATE KEY-----"
    message = prepared(f"{key}\nrefused\n")
    assert "bWFkZS11" not in message
    assert message.endswith("\nrefused")


def test_orchestrators_secret_of_many_lines_is_masked_whole():
    secret = "".join(f"made up {number} \n\n" for number in range(30))
    assert prepared(f"{secret}refused", mask=lambda text: text.replace(secret, "*** ")) == f"{HEAD}*** refused"


def test_secret_where_a_line_is_cut_is_masked():
    for padding in range(930, 975, 3):
        assert "made" not in prepared("x" * padding + " postgresql://etl:made-up-7q@db/shop")


def test_captured_output_of_a_child_process_is_added_and_gives_the_code():
    with pytest.raises(subprocess.CalledProcessError) as raised:
        subprocess.run([sys.executable, "-c", "exit('access ' + 'denied')"], check=True, capture_output=True)
    failure = failure_from_exception(raised.value)
    assert failure.message.endswith("exit status 1.\nLast output:\naccess denied\n")
    assert failure.code == "permission"
