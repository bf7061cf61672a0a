import pytest

from pipeledger_airflow.output_lines import FAILED, LogEntry, command_output, entries_in

HOOK = "airflow.task.hooks.airflow.providers.standard.hooks.subprocess.SubprocessHook"
POD = "airflow.providers.cncf.kubernetes.utils.pod_manager.PodManager"
BASH = [(HOOK, "Running command: ['bash']"), (HOOK, "Output:")]
END = [(HOOK, "Command exited with return code 1"), ("task", FAILED), ("callbacks", "Slack was told")]


@pytest.mark.parametrize(
    ("log", "output"),
    [
        ([("airflow.models.dagbag", "Filling up"), *BASH, (HOOK, "one"), (HOOK, "two"), *END], "one\ntwo\n"),
        ([*BASH, *END], ""),
        ([("task", "::group::Pre Execute"), ("task.stdout", "one"), *END, ("task.stderr", "late")], "one\nlate\n"),
        ([(POD, "Waiting"), (POD, "[base] no such table"), (POD, "Pod has phase Running"), *END], "no such table\n"),
    ],
)
def test_output_leaves_out_airflows_own_lines(log, output):
    assert command_output([LogEntry(*entry) for entry in log]) == output


def test_lines_that_are_cut_off_are_skipped():
    lines = ['nt": "half"}', '{"event": "a", "logger": "x"}', "3", '{"event": "b", "chan": "stdout", "logger": "task"}']
    assert list(entries_in(lines)) == [("x", "a"), ("stdout", "b")]
