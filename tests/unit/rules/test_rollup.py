from itertools import permutations

import pytest

from pipeledger.model.events import Detail, Output
from pipeledger.model.ids import DatasetId
from pipeledger.rules.rollup import (
    AttemptSummary,
    Counts,
    Rollup,
    recount,
    roll_up,
    rows_written,
    sum_known,
    terminal_by_data,
)
from tests.unit.rules.times import monday

RAW, CLEAN = DatasetId("default", "raw"), DatasetId("default", "clean")


def attempt(node, status="SUCCESS", number=1, end="06:00", rows=None, map_key=None):
    return AttemptSummary(f"{node}/{map_key}/{number}", node, map_key, number, status, monday(end), monday(end), rows)


def test_run_with_no_attempts_has_no_nodes_and_unknown_rows():
    assert roll_up([], None) == Rollup(Counts(0, 0, 0, 0, None), has_failed_attempt=False, first_failure=None)


def test_each_node_and_map_key_counts_once_by_its_last_attempt_in_any_order():
    attempts = [
        attempt("load", "FAILURE", map_key="0"),
        attempt("load", "SUCCESS", number=2, map_key="0"),
        attempt("load", "SUCCESS", map_key="1"),
        attempt("notify", "SKIPPED", number=0),
    ]
    assert {roll_up(order, None) for order in permutations(attempts)} == {Rollup(Counts(3, 2, 0, 1, None), True, None)}


@pytest.mark.parametrize(("skipped_at", "counts"), [("05:59", (1, 0)), ("06:00", (0, 1)), ("06:01", (0, 1))])
def test_skip_while_a_retry_waited_is_the_nodes_last_state(skipped_at, counts):
    totals = roll_up([attempt("load", "FAILURE"), attempt("load", "SKIPPED", number=0, end=skipped_at)], None).counts
    assert (totals.nodes_failed, totals.nodes_skipped) == counts


def test_rows_are_those_of_each_terminal_nodes_last_success():
    attempts = [
        attempt("extract", rows=1_000),
        attempt("load", rows=100),
        attempt("load", number=2, rows=20),
        attempt("load", "FAILURE", number=3, rows=500),
        attempt("export", map_key="0", rows=3),
        attempt("export", map_key="1"),
    ]
    assert roll_up(attempts, ["load", "export"]).counts.rows_processed == 23
    assert roll_up(attempts, None).counts.rows_processed is None


def test_first_failure_is_the_earliest_that_stayed_failed_and_a_tie_goes_by_id():
    retried = [attempt("a", "FAILURE", end="05:00"), attempt("a", number=2)]
    failed = [attempt("b", "FAILURE", end="07:00"), attempt("c", "FAILURE"), attempt("d", "FAILURE")]
    assert {roll_up([*retried, *order], None).first_failure.node_name for order in permutations(failed)} == {"c"}


@pytest.mark.parametrize(
    ("values", "total"), [([], None), ([None], None), ([0, None], 0), ([2, None, 3], 5), ([2**62] * 3, 2**63 - 1)]
)
def test_sum_skips_unknown_values_and_fits_a_bigint(values, total):
    assert sum_known(values) == total


@pytest.mark.parametrize(
    ("rows", "before", "after", "counts"),
    [
        (10, [], [attempt("load", rows=5)], Counts(4, 3, 1, 0, 15)),
        (None, [attempt("load")], [attempt("load", rows=0)], Counts(3, 2, 1, 0, 0)),
        (None, [], [attempt("load", "SKIPPED")], Counts(4, 2, 1, 1, None)),
        (10, [attempt("load", rows=4)], [attempt("load", rows=1)], Counts(3, 2, 1, 0, 7)),
        (10, [attempt("load", rows=10)], [attempt("load")], None),
        (10, [], [attempt("load", "FAILURE")], None),
        (10, [attempt("load", "FAILURE")], [attempt("load")], None),
        (2**63 - 1, [attempt("load", rows=4)], [attempt("load", rows=1)], None),
    ],
)
def test_counts_follow_from_the_changed_nodes_unless_the_others_matter(rows, before, after, counts):
    assert recount(Counts(3, 2, 1, 0, rows), roll_up(before, ["load"]), roll_up(after, ["load"])) == counts


def test_observed_rows_are_not_rows_written():
    assert rows_written(Detail(outputs=(Output(RAW, 5), Output(CLEAN, 7), Output(RAW, 90, kind="observation")))) == 12


def test_node_is_terminal_unless_a_later_one_reads_its_output():
    writer, reader = ("extract", Detail(outputs=(Output(RAW),))), ("clean", Detail(inputs=(RAW,)))
    assert terminal_by_data([writer, reader]) == ("clean",)
    assert terminal_by_data([writer, ("audit", Detail())]) == ("audit", "extract")
    assert terminal_by_data([reader, writer]) == ("clean", "extract")


def test_node_that_reads_its_own_output_is_still_terminal():
    merge = ("merge", Detail(inputs=(CLEAN,), outputs=(Output(CLEAN),)))
    assert terminal_by_data([merge, merge]) == ("merge",)
