"""What the lineage pages draw and say, on small graphs."""

import json
import sys
from dataclasses import replace
from itertools import pairwise

import pytest

from pipeledger import Ledger
from pipeledger.model.events import Detail
from tests.integration.lineage.test_graph import with_columns
from tests.integration.web.test_dag_access import ADMIN, dag_run, get, reader, tick
from tests.support.cli import cli
from tests.support.lineage_pages import LineagePage, of_dataset, of_pipeline
from tests.support.past_runs import ago, flow, past_run, store
from tests.support.server import Server


def makes(inputs, output, pipeline=None, hours=3, **options):
    return past_run(pipeline or f"make_{output}", ago(hours=hours), detail=flow(inputs, [output]), **options)


def chain(length):
    names = [f"t{number}" for number in range(length)]
    store(
        makes([], "t0"),
        *(makes([above], below, "build", node=below, native_id="1") for above, below in pairwise(names)),
    )


def by_command(name, *flags):
    found = json.loads(cli("lineage", name, "--json", *flags).out)
    return sorted((side, str(one["depth"]), one["name"]) for side in ("upstream", "downstream") for one in found[side])


def test_cycle_hides_nothing_and_the_lists_equal_the_commands(store_url):
    store(makes(["a"], "b"), makes(["b"], "c"), makes(["c"], "a"), makes(["c"], "report"))
    page = LineagePage(of_dataset("a"))
    assert page.edges.keys() == {("a", "b"), ("b", "c"), ("c", "a"), ("c", "report")}
    assert [edge for edge, classes in page.edges.items() if "loop" in classes] == [("c", "a")]
    assert sorted(page.captions) == ["make_a", "make_b", "make_c", "make_report"]
    assert "All that is recorded is drawn. This graph has a cycle." in page.words
    assert not any(box.buttons for box in page.all_boxes)
    listed = sorted(page.listed("direction", "depth", "name"))
    assert listed == by_command("a")
    assert [row[1:] for row in listed[:4]] == [("1", "b"), ("2", "c"), ("3", "a"), ("3", "report")]


def test_table_that_reads_itself_is_drawn():
    store(makes(["totals"], "totals"))
    assert "loop" in LineagePage(of_dataset("totals")).edges["totals", "totals"]


def test_levels_that_are_not_drawn_or_listed_are_counted():
    chain(8)
    page = LineagePage(of_dataset("t7"))
    assert page.boxes.keys() == {"t7", "t6", "t5", "t4"}
    assert "Not drawn: 4 datasets upstream. " in page.words
    assert "to 3 levels" in page.words
    assert list(page.boxes["t4"].buttons) == ["1 more upstream of t4"]
    assert sorted(page.listed("direction", "depth", "name")) == by_command("t7")

    page = LineagePage(of_dataset("t7", "&depth=2"))
    assert sorted(page.listed("direction", "depth", "name")) == by_command("t7", "--depth", "2")
    assert "5 more datasets beyond 2 levels" in page.words
    assert "There is more upstream" in cli("lineage", "t7", "--depth", "6").words
    assert "There is more" not in cli("lineage", "t7", "--depth", "7").words


def test_expanding_adds_ten_at_a_time_and_collapsing_undoes_it():
    store(past_run("fan", ago(hours=1), detail=flow(["hub"], [f"r{number:02}" for number in range(20)])))
    first = LineagePage(of_dataset("hub"))
    second = first.press("hub", "14 more downstream")
    third = second.press("hub", "4 more downstream")
    assert [len(page.boxes) for page in (first, second, third)] == [7, 17, 21]
    assert first.boxes.keys() < second.boxes.keys()
    assert "All that is recorded is drawn" in third.words
    assert third.press("hub", "Collapse").boxes.keys() == first.boxes.keys()
    assert LineagePage(of_dataset("hub", "&expand=..x.d0.%3Cb%3E")).boxes.keys() == first.boxes.keys()


@pytest.mark.parametrize(("length", "boxes", "caption"), [(20, 20, "build"), (120, 24, "through 96 more")])
def test_path_to_a_failed_load_is_drawn_however_long(length, boxes, caption):
    chain(length)
    store(past_run("make_t0", ago(hours=1), error="the key has expired"))
    page = LineagePage(of_dataset(f"t{length - 1}", "&depth=1"))
    assert (page.boxes["t0"].state, len(page.boxes)) == ("Load failed", boxes)
    assert ["to-trouble" in classes for classes in page.edges.values()] == [True] * (boxes - 1)
    assert caption in page.captions
    assert f"t0 {length - 1} steps up Show in the graph The run of make_t0 failed." in page.words


def test_trouble_that_does_not_fit_is_counted_and_its_button_says_so():
    sources = [f"s{number:02}" for number in range(30)]
    store(past_run("extract", ago(hours=4), detail=flow([], sources[10:])), makes(sources, "mart"))
    store(past_run("extract", ago(hours=1), error="down"))
    page = LineagePage(of_dataset("mart"))
    assert {box.state for box in page.all_boxes} == {"Load failed", "OK"}
    assert "Not drawn: 16 datasets upstream (6 in trouble)" in page.words
    assert "18 more causes" in page.words
    assert list(page.boxes["mart"].buttons) == ["16 more upstream of mart, leading to trouble"]
    assert "6 more upstream of mart" in page.press("mart", "16 more").boxes["mart"].buttons


def test_only_the_tables_that_a_failed_run_missed_are_marked(store_url):
    def run(hours, *tasks):
        runs = [
            past_run(
                "etl",
                ago(hours=hours, minutes=-place),
                node=node,
                native_id=str(hours),
                error=error,
                detail=flow([], [node] if not error else []),
            )
            for place, (node, error) in enumerate(tasks)
        ]
        return [*(events[0] for events in runs), runs[-1][1]]

    def states():
        return dict(LineagePage(of_dataset("mart")).listed("name", "state"))

    tables = ["early", "broken", "unreached", "mended"]
    store(run(9, *((table, None) for table in tables)), makes(tables, "mart"))
    store(run(2, ("early", None), ("broken", "no")), makes([], "mended", "by_hand", hours=1))
    assert states() == {"early": "OK", "broken": "LOAD_FAILED", "unreached": "LOAD_FAILED", "mended": "OK"}
    assert "good" not in LineagePage(of_dataset("broken")).boxes["broken"].classes
    store(run(0.5, *((table, None) for table in tables)))
    assert set(states().values()) == {"OK"}


def test_table_whose_first_load_failed_is_marked(store_url):
    store(makes(["raw"], "mart"), makes([], "raw", error="no"))
    assert LineagePage(of_dataset("mart")).boxes["raw"].state == "Load failed"


def test_failed_pipeline_that_a_writer_only_waits_for_is_drawn(configure):
    configure("pipelines: [{pipeline: make_raw, upstream: [approve, well]}, {pipeline: approve, upstream: [export]}]")
    store(makes([], "raw"), makes(["raw"], "mart"), past_run("approve", ago(hours=4)), past_run("well", ago(hours=4)))
    assert LineagePage(of_dataset("mart")).boxes.keys() == {"mart", "raw"}
    store(past_run("export", ago(hours=1), error="down"))
    page = LineagePage(of_dataset("mart"))
    assert page.edges.keys() == set(pairwise(["export", "approve", "make_raw", "raw", "mart"]))
    assert page.boxes["export"].state == "Failed"
    assert page.listed("name") == [("raw",)]


def test_pipeline_starts_a_graph_of_its_tables_and_of_what_waits(store_url):
    store(
        makes(["source"], "raw"),
        makes(["raw"], "clean", "etl", node="tidy", native_id="1"),
        makes(["clean"], "mart", "etl", node="sum", native_id="1"),
        makes(["mart"], "board"),
        past_run("mail", ago(hours=1), detail=Detail(waits_for=("etl",))),
    )
    page = LineagePage(of_pipeline("etl"))
    assert page.edges.keys() == {
        *pairwise(["source", "raw", "etl", "mart", "board"]),
        ("etl", "clean"),
        ("etl", "mail"),
    }
    assert sorted(page.captions) == ["make_board", "make_raw", "sum", "tidy", "waits"]
    assert page.boxes["mail"].href == of_pipeline("mail")
    assert sorted(page.listed("direction", "depth", "name")) == [
        *(("downstream", "1", name) for name in ("clean", "mail", "mart")),
        ("downstream", "2", "board"),
        ("upstream", "1", "raw"),
        ("upstream", "2", "source"),
    ]
    assert get(ADMIN, of_pipeline("none"))[0].status_code == 404


def test_dense_graph_says_how_many_edges_are_left_out():
    inputs, outputs = ([f"{side}{number:02}" for number in range(30)] for side in "io")
    store(past_run("all", ago(hours=2), detail=flow(inputs, outputs)), makes(["root"], "x"))
    store(past_run("fan", ago(hours=3), detail=flow(["root"], inputs)))
    page = LineagePage(of_dataset("root"))
    for box in ("root", "i00"):
        while any("more" in name for name in page.boxes[box].buttons):
            page = page.press(box, "more")
    assert (len(page.boxes), len(page.edges)) == (62, 500)
    assert "Left out between these boxes: 431 edges." in page.words


@pytest.fixture
def columns(store_url):
    """raw.status only filters `clean`, and `copy` has no column lineage."""
    store(
        with_columns(makes(["raw"], "clean"), ("amount", "direct", "raw", "cents"), ("*", "indirect", "raw", "status")),
        with_columns(makes(["clean"], "mart"), ("total", "direct", "clean", "amount")),
        makes(["clean"], "copy"),
        with_columns(makes(["copy"], "export"), ("sum", "direct", "copy", "amount")),
    )


def test_filter_column_is_shown_as_indirect_and_a_table_without_column_lineage_is_flagged(columns):
    page = LineagePage(of_dataset("raw", "&column=status"))
    assert page.edges == {
        ("raw.status", "clean.*"): {"indirect"},
        ("clean.*", "mart.total"): {"direct"},
        ("clean.*", "copy"): {"unknown"},
    }
    assert page.listed("name", "column", "note") == [
        ("clean", "*", "indirect"),
        ("mart", "total", "indirect"),
        ("copy", "", "indirect, no column lineage"),
    ]
    assert "Nothing is recorded" not in page.words
    assert "Include joins and filters" in LineagePage(of_dataset("raw", "&column=status&follow=direct")).words
    page = LineagePage(of_dataset("export", "&column=sum"))
    assert "copy has no column lineage, so the source of amount is not known" in page.words
    assert "no column lineage" not in LineagePage(of_dataset("mart", "&column=total")).words


def test_recorded_readers_of_a_column_come_before_tables_that_only_may_use_it(sqlite_url, configure):
    configure("datasets: [{match: {name: 'late*'}, freshness_sla: 1h}]")
    store(
        past_run("fan", ago(hours=3), detail=flow(["raw"], [f"late{number:02}" for number in range(30)])),
        with_columns(makes(["raw"], "refunds"), ("state", "direct", "raw", "status")),
        with_columns(makes(["refunds"], "report"), ("state", "direct", "refunds", "state")),
    )
    tick()
    page = LineagePage(of_dataset("raw", "&column=status"))
    assert {("raw.status", "refunds.state"), ("refunds.state", "report.state"), ("raw.status", "late00")} <= {
        *page.edges
    }
    assert list(page.boxes)[1:3] == ["refunds.state", "late00"]
    assert page.listed("name")[:3] == [("refunds",), ("report",), ("late00",)]
    shown = cli("lineage", "raw", "--column", "status", "--downstream").words
    assert shown.index("report.state") < shown.index("late00")


def test_dropped_staging_table_is_found_by_its_name_alone(store_url):
    store(
        dag_run("stage", ago(hours=2), detail=flow([], ["work.scratch", "work.kept"])),
        dag_run("stage", ago(hours=1), detail=flow([], ["work.scratch"], kind="drop")),
    )

    def finds(user, path):
        return ">Dropped<" in get(user, path)[0].raise_for_status().text

    for path in ("/search?q=", "/datasets?q=", "/lineage?q="):
        assert [finds(ADMIN, path + one) for one in ("work.scratch", "scratch", "work", "")] == [
            True,
            True,
            False,
            False,
        ]
        assert not finds(reader("other"), f"{path}scratch")
    for odd in ("://", "s3://", "a://[", ".", "*", "x" * 200):
        assert not finds(ADMIN, f"/search?q={odd}")


def test_command_and_apis_show_them_too(columns):
    shown = cli("lineage", "raw", "--column", "status", "--downstream").words
    assert "clean.* via make_clean / load (join or filter)" in shown
    assert "copy via make_copy / load; no column lineage" in shown
    assert "more upstream through joins and filters" in cli("lineage", "mart", "--column", "total").words
    document = json.loads(cli("lineage", "export", "--column", "sum", "--json").out)
    assert [one["name"] for one in document["without_column_lineage"]] == ["copy"]
    with Ledger() as ledger:
        assert [one.kind for one in ledger.column_lineage("raw", "status", downstream=True, depth=1)] == ["indirect"]
        assert ledger.column_lineage("raw", "status", downstream=True, indirect=False) == []
    with Server() as server:
        query = "?dataset=raw&column=status&direction=downstream"
        found, gaps = (server.client.get(f"/api/v1/lineage/{one}{query}").json() for one in ("columns", "column-gaps"))
    assert [(one["name"], one["column"]) for one in found] == [("clean", "*"), ("mart", "total")]
    assert [(one["name"], one["depth"]) for one in gaps] == [("copy", 2)]


def test_trace_that_reaches_thousands_of_columns_stops_and_says_so(sqlite_url):
    edges = [(f"c{number}", "direct", "raw", "id") for number in range(2_001)]
    store(
        with_columns(makes(["raw"], "wide"), *edges),
        with_columns(makes(["wide"], "mart"), ("a", "direct", "wide", "c0")),
    )
    words = LineagePage(of_dataset("raw", "&column=id")).words
    assert "It reaches 2,001 columns downstream in 1 level, and is followed no further here" in words
    assert "mart" not in words


def test_limited_user_sees_no_other_dag_nor_its_tables_or_errors(configure):
    configure("pipelines: [{pipeline: mine, upstream: [hidden_loader]}]")
    traced = with_columns(
        dag_run("mine", ago(hours=3), detail=flow(["shared"], ["own"])), ("a", "direct", "shared", "a")
    )
    store(
        dag_run("hidden_loader", ago(hours=4), detail=flow(["hidden_source"], ["shared"])),
        traced,
        dag_run("hidden_reader", ago(hours=2), detail=replace(flow(["own"], ["hidden_mart"]), waits_for=("mine",))),
        dag_run("hidden_loader", ago(hours=1), error="hidden_error"),
    )
    user = reader("mine")
    paths = [
        of_dataset("own"),
        of_dataset("shared"),
        of_dataset("own", "&column=a"),
        of_pipeline("mine"),
        "/lineage?q=",
    ]
    for path in paths:
        assert "hidden_" in LineagePage(path).html
        assert not any("hidden_" in answer.text for answer in get(user, path, f"{path}&format=csv"))
    page = LineagePage(of_dataset("own"), user)
    assert {box.name: (box.state, box.buttons) for box in page.all_boxes} == {
        "shared": ("Load failed", {}),
        "own": ("OK", {}),
    }
    assert "only the datasets of the DAGs that you may read" in page.words
    refused = get(user, of_pipeline("hidden_loader"), of_dataset("hidden_mart"))
    assert [answer.status_code for answer in refused] == [404, 404]


def test_without_the_layout_library_the_page_has_its_lists_and_the_install_command(monkeypatch):
    chain(3)
    monkeypatch.setitem(sys.modules, "fast_sugiyama", None)
    page = LineagePage(of_dataset("t2"))
    assert "pip install fast-sugiyama" in page.words
    assert "t0 Read by build / t1 2 upstream" in page.words
