import pytest

from pipeledger.model.events import Alias, ColumnEdge, Detail, Output
from pipeledger.model.ids import DatasetId
from pipeledger.rules.edges import column_links, names_in, pipeline_links, table_links

A, B, C, D, E, F = (DatasetId("default", name) for name in "abcdef")
TRACED, UNTRACED = ColumnEdge("total", "direct", D, "amount"), ColumnEdge("note", "untraced")


def test_every_input_of_an_attempt_feeds_every_output_across_reports():
    details = [Detail(inputs=(A,), outputs=(Output(C),)), Detail(inputs=(B,), outputs=(Output(D),))]
    assert table_links(details) == {(A, C), (A, D), (B, C), (B, D)}


def test_output_that_lists_its_inputs_is_fed_only_by_those():
    assert table_links([Detail(inputs=(A, B), outputs=(Output(C, inputs=(A,)), Output(D, inputs=())))]) == {(A, C)}


def test_traced_column_also_links_its_tables():
    details = [Detail(outputs=(Output(C, column_edges=(TRACED, UNTRACED)),))]
    assert table_links(details) == {(D, C)}
    assert column_links(details) == {(TRACED, C), (UNTRACED, C)}


@pytest.mark.parametrize("kind", ["observation", "drop"])
def test_only_a_write_makes_edges(kind):
    details = [Detail(inputs=(A,), outputs=(Output(C, kind=kind, column_edges=(TRACED,)),))]
    assert table_links(details) == column_links(details) == set()


def test_waiting_and_triggering_link_pipelines_but_not_a_pipeline_to_itself():
    details = [Detail(waits_for=("bronze", "silver")), Detail(triggers=("gold", "silver"))]
    assert pipeline_links(details, "silver") == {("bronze", "silver"), ("silver", "gold")}


def test_every_dataset_in_a_detail_is_named():
    output = Output(B, inputs=(C,), column_edges=(TRACED, UNTRACED))
    assert set(names_in(Detail(inputs=(A,), outputs=(output,), aliases=(Alias(E, F),)))) == {A, B, C, D, E, F}
    assert list(names_in(Detail(outputs=(Output(A),)))) == [A]
