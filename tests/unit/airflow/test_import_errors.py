import traceback

import pytest

from pipeledger_airflow.import_errors import file_label, summarize

FOLDER = "/opt/dags"


def trace_of(source, path=f"{FOLDER}/sales/orders.py", **helpers):
    names = {}
    for name, text in helpers.items():
        exec(compile(f"def {name}():\n    {text}", f"{FOLDER}/common/{name}.py", "exec"), names)
    try:
        exec(compile(source, path, "exec"), names)
    except Exception as error:
        return "".join(traceback.format_exception(type(error), error, error.__traceback__.tb_next))


@pytest.mark.parametrize("filename", ["sales/orders.py", f"{FOLDER}/sales/orders.py"])
@pytest.mark.parametrize(
    ("source", "summary"),
    [
        ("\nimport no_such", "ModuleNotFoundError: No module named 'no_such' (line 2)"),
        ("x = 1\nif x\n  pass", "SyntaxError: expected ':' (line 2)"),
        ("raise ValueError('bad input\\nvalue=hunter2')", "ValueError: bad input (line 1)"),
        ("raise ValueError('Bad config:\\n  no host\\nmore')", "ValueError: Bad config: no host (line 1)"),
        ("try:\n  {}['a']\nexcept KeyError:\n  raise OSError", "OSError (line 4)"),
        ("import json\njson.loads('')", "JSONDecodeError: Expecting value: line 1 column 1 (char 0) (line 2)"),
        ("raise OSError('\\x1b[31mred\\x1b[0m')", "OSError: red (line 1)"),
        ("settings()", "KeyError: 'host' (common/settings.py, line 2)"),
    ],
)
def test_summary_is_the_exception_and_the_teams_own_line(source, summary, filename):
    assert summarize(trace_of(source, settings="{}['host']"), filename, FOLDER) == summary


def test_lines_of_code_are_left_out():
    trace = (
        'Traceback (most recent call last):\n  File "/opt/dags/a.py", line 3, in <module>\n'
        "    connect(password=\"hunter2\")\n    ^^^^^^^\nNameError: name 'connect' is not defined\n"
    )
    assert summarize(trace, "a.py", FOLDER) == "NameError: name 'connect' is not defined (line 3)"


@pytest.mark.parametrize(
    ("recorded", "summary"),
    [("AirflowDagCycleException: Cycle detected in a.b",) * 2, ("", "Airflow gives no error.")],
)
def test_error_with_no_traceback(recorded, summary):
    assert summarize(recorded, "a.py", FOLDER) == summary


@pytest.mark.parametrize(
    ("filename", "bundle", "label"),
    [
        ("/opt/dags/sales/a.py", None, "sales/a.py"),
        ("/opt/dags2/a.py", None, "/opt/dags2/a.py"),
        ("a.py", "dags-folder", "a.py"),
        ("a.py", "finance", "finance/a.py"),
    ],
)
def test_file_is_named_within_its_folder_or_bundle(filename, bundle, label):
    assert file_label(filename, bundle, FOLDER) == label
