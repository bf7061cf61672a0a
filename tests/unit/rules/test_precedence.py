from dataclasses import replace
from functools import reduce
from itertools import permutations

from hypothesis import given, settings
from hypothesis import strategies as st

from pipeledger.model.declarations import Declaration, PipelineRule
from pipeledger.model.events import AttemptReported, Detail, Failure, Outcome, RunFinished
from pipeledger.model.ids import PipelineId, RunKey
from pipeledger.rules.precedence import (
    AttemptNote,
    PipelineRules,
    attempt_from,
    best_failure,
    merge_attempts,
    merge_details,
    merge_runs,
)
from tests.unit.rules.times import monday

RUN = RunKey(PipelineId("orders"), "airflow", "daily")


def report(reporter, status="SUCCESS", when="06:00", execution=0, is_guess=False):
    run, outcome = replace(RUN, execution=execution), status and Outcome(status, status.lower())
    return AttemptReported(run, "load", 1, reporter, monday(when), outcome, execution_is_guess=is_guess)


def merged(*reports):
    """Merge the reports in every order, and return the one result."""
    [result] = {reduce(merge_attempts, map(attempt_from, order)).report for order in permutations(reports)}
    return result


def record(status="SUCCESS", when="06:00", **fields):
    return RunFinished(RUN, status, status.lower(), None, monday("06:00"), monday(when), **fields)


def winner(first, second):
    [result] = {merge_runs(first, second), merge_runs(second, first)}
    return result


def note(when, failure=None, **metrics):
    return AttemptNote(monday(when), failure, Detail(metrics=tuple(metrics.items())), monday(when))


def test_orchestrator_outranks_the_task_which_outranks_openlineage():
    lineage, task = report("openlineage", "FAILURE", "08:00"), report("task", "FAILURE", "07:00")
    assert merged(lineage, task) == task
    assert merged(lineage, task, report("orchestrator")) == report("orchestrator")


def test_record_keeps_its_logical_date_beside_one_that_an_older_release_made():
    dated = record(logical_date=monday("00:00"))
    assert winner(dated, record("FAILURE", "07:00")) == record("FAILURE", "07:00", logical_date=monday("00:00"))


def test_later_report_wins_and_a_tie_goes_to_the_failure():
    assert merged(report("task", "FAILURE"), report("task", when="06:01")).outcome.status == "SUCCESS"
    assert merged(report("task", "FAILURE"), report("task"), report("task", None)).outcome.status == "FAILURE"


def test_attempt_belongs_to_the_execution_that_is_known_and_not_guessed():
    guessed = report("orchestrator", "FAILURE", is_guess=True)
    assert merged(guessed, report("task", execution=1)) == replace(guessed, run=replace(RUN, execution=1))
    assert merged(report("task", execution=1, is_guess=True), report("openlineage")).run.execution == 1


def test_attempt_reported_under_two_executions_belongs_to_the_first():
    assert merged(report("orchestrator"), report("orchestrator", when="07:00", execution=1)).run.execution == 0


@settings(max_examples=40)
@given(
    st.lists(
        st.builds(
            report,
            st.sampled_from(["openlineage", "task", "orchestrator"]),
            st.sampled_from(["SUCCESS", "FAILURE", "SKIPPED", None]),
            st.sampled_from(["06:00", "07:00"]),
            st.integers(0, 1),
        ),
        min_size=1,
        max_size=3,
    )
)
def test_order_and_repeats_of_reports_change_nothing(reports):
    assert merged(*reports, reports[0]) == merged(*reports)


def test_later_record_of_a_run_corrects_the_earlier():
    assert winner(record("FAILURE"), record(when="07:00")).status == "SUCCESS"


def test_orchestrators_record_of_a_run_outranks_a_later_one_from_openlineage():
    assert winner(record(), record("FAILURE", "07:00", reporter="openlineage")) == record()


def test_tied_records_go_to_the_failure_and_then_to_the_one_with_terminal_nodes():
    assert winner(record("FAILURE"), record(terminal_nodes=("load",))).status == "FAILURE"
    assert winner(record(), record(terminal_nodes=())).terminal_nodes == ()


def test_erasing_a_failure_does_not_change_which_record_wins():
    one, other = (record("FAILURE", url=url, failure=Failure("Error", text)) for url, text in ("az", "ba"))
    kept = winner(one, other)
    loser = one if kept == other else other
    assert winner(replace(kept, failure=None), loser).url == kept.url


def test_failure_with_a_stack_trace_is_preferred_and_then_the_latest():
    raised, killed, lost = Failure("Error", "a", stack_trace="line 1"), Failure("Killed", "b"), Failure("Lost", "c")
    assert best_failure([note("06:00", raised), note("07:00", killed)]) == raised
    assert best_failure([note("06:00", lost), note("07:00", killed), note("08:00")]) == killed
    assert best_failure([note("06:00")]) is None


def test_later_detail_wins_in_any_order():
    notes = [note("06:00", rows=9, files=1), note("07:00", rows=2)]
    assert merge_details(notes) == merge_details(notes[::-1]) == Detail(metrics=(("files", 1), ("rows", 2)))
    assert merge_details([]) == Detail()


def test_named_entry_wins_then_the_first_match_then_the_code():
    rules = PipelineRules(
        [
            PipelineRule(Declaration(owner="first", layer="first"), pattern="ord*"),
            PipelineRule(Declaration(layer="second", runbook="second"), tag="sales"),
            PipelineRule(Declaration(owner="named"), name="orders"),
        ]
    )
    code = Declaration(owner="code", layer="code", runbook="code", notes="code")
    expected = Declaration(owner="named", layer="first", runbook="second", notes="code")
    assert rules.declaration("orders", ["sales"], code) == expected
    assert rules.declaration("stock", [], code) == code
