import os
import subprocess
import sys
from collections import defaultdict
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from pipeledger.web.drawing.graph import lay_out
from pipeledger.web.drawing.labels import distinct_labels, distinguishing, split_name, wrapped
from pipeledger.web.drawing.lineage import HEIGHT


@st.composite
def connected_graphs(draw):
    """Any direction of edges, with cycles, and edges from a node to itself."""
    size = draw(st.integers(1, 30))
    edges = {(node, draw(st.integers(0, node - 1)))[:: draw(st.sampled_from([1, -1]))] for node in range(1, size)}
    edges |= draw(st.sets(st.tuples(*[st.integers(0, size - 1)] * 2), max_size=40))
    return [f"n{node}" for node in range(size)], {(f"n{source}", f"n{target}") for source, target in edges}


@settings(max_examples=150)
@given(connected_graphs())
def test_edges_point_right_unless_they_close_a_cycle_and_nothing_overlaps(graph):
    nodes, edges = graph
    layout = lay_out(nodes, edges)
    columns = defaultdict(list)
    for column, y in layout.places.values():
        columns[column].append(y)
    assert layout.places.keys() == set(nodes)
    assert all(below - above > HEIGHT for ys in columns.values() for above, below in pairwise(sorted(ys)))
    for source, target in edges - {(node, node) for node in nodes}:
        left, right = (
            layout.places[end][0] for end in (source, target)[:: -1 if (source, target) in layout.loops else 1]
        )
        assert len(layout.lanes[source, target]) == right - left - 1 >= 0
        for column, lane in enumerate(layout.lanes[source, target], left + 1):
            assert all(abs(lane - y) > HEIGHT / 2 for y in columns[column])


def test_only_an_edge_of_a_cycle_points_back():
    edges = {("a", "b"), ("b", "c"), ("c", "a"), ("c", "report"), ("a", "report"), ("report", "report")}
    layout = lay_out(["a", "b", "c", "report"], edges)
    assert layout.loops == {("c", "a"), ("report", "report")}
    assert [column for column, _ in layout.places.values()] == [0, 1, 2, 3]


def test_layout_is_the_same_in_every_process():
    code = """
from pipeledger.web.drawing.graph import lay_out
edges = {(f"t{n // step}", f"t{n}") for n in range(1, 40) for step in (2, 3, 7)} | {("t39", "t0")}
print(lay_out([f"t{n}" for n in range(40)], edges).places)
"""
    first, second = (
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second


@given(
    st.sets(st.lists(st.sampled_from(["a", "b", "_", "revenue_by_region_"]), max_size=12).map("".join)),
    st.integers(12, 54),
)
def test_texts_that_differ_get_labels_that_differ_and_fit(texts, room):
    labels = distinct_labels(texts, room)
    assert len(set(labels.values())) == len(texts)
    assert all(label == text if len(text) <= room else len(label) <= room for text, label in labels.items())


def test_label_keeps_the_place_where_two_names_differ():
    names = [f"postgres://warehouse-prod.cluster-c9ak27.{region}.rds.example.com:5432/prod" for region in ("eu", "us")]
    assert list(distinct_labels(names, 24).values()) == ["…-c9ak27.eu.rds.example…", "…-c9ak27.us.rds.example…"]


def test_namesakes_get_the_first_context_that_parts_them():
    choices = {1: ["sales", "eu"], 2: ["sales", "us"], 3: ["hr", "eu"], 4: ["sales", "eu"]}
    names = {1: "orders", 2: "orders", 3: "orders", 4: "refunds"}
    assert distinguishing(names, choices, 30) == {1: "eu", 2: "us", 3: "hr", 4: "sales"}


def test_names_part_at_the_last_folder_or_dot_and_wrap_between_words():
    assert [split_name(name) for name in ("db.sales.orders", "in/day.csv", "orders", "/")] == [
        ("db.sales", "orders"),
        ("in", "day.csv"),
        ("", "orders"),
        ("", "/"),
    ]
    assert wrapped("fct_revenue_by_region", 14, 2) == ["fct_revenue_", "by_region"]
    assert wrapped("x" * 20, 14, 2) == ["x" * 14, "x" * 6]
    assert wrapped("stg_billing__subscription_items", 14, 3) == ["stg_billing__", "subscription_", "items"]
