"""The lineage graph of a warehouse with 300 tables, in a real browser too."""

import re

import pytest
from playwright.sync_api import expect

from tests.support import warehouse
from tests.support.browser import browse, keep_picture
from tests.support.lineage_pages import LineagePage, of_dataset, of_pipeline
from tests.support.server import Server
from tests.support.warehouse import BROKEN_TABLE, FAR_DASHBOARD, HUB, LATE_MART

pytestmark = pytest.mark.xdist_group("lineage_warehouse")


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("warehouse")
    warehouse.fill(folder, f"sqlite:///{folder / 'pipeledger.db'}")
    return folder


@pytest.fixture(scope="module")
def server(filled):
    with Server(token=None, env={"PIPELEDGER_HOME": filled}) as running:
        yield running


@pytest.fixture(autouse=True)
def in_the_warehouse(home, filled, monkeypatch):
    monkeypatch.setenv("PIPELEDGER_HOME", str(filled))


def test_no_two_boxes_read_the_same_even_with_one_name():
    page = LineagePage(of_dataset(HUB))
    while any("more downstream" in name for name in page.boxes[HUB.name].buttons):
        page = page.press(HUB.name, "more downstream")
    assert len({box.label for box in page.all_boxes}) == len(page.all_boxes) > 76
    assert all(box.label[1] == box.name.rpartition(".")[2] for box in page.all_boxes)
    contexts = sorted(box.label[0] for box in page.all_boxes if box.name == LATE_MART.name)
    assert [re.findall("eu-west-1|us-east-2", context) for context in contexts] == [["eu-west-1"], ["us-east-2"]]


def test_dashboard_leads_to_the_broken_table_ten_steps_up():
    page = LineagePage(of_dataset(FAR_DASHBOARD))
    sources = {target: source for (source, target), classes in page.edges.items() if "to-trouble" in classes}
    path = [FAR_DASHBOARD.name]
    while path[-1] in sources:
        path.append(sources[path[-1]])
    assert (path[1], path[-1], len(path)) == (LATE_MART.name, BROKEN_TABLE.name, 11)
    assert "bad" in page.boxes[BROKEN_TABLE.name].classes
    assert {"stage_billing", "transform_billing", "transform_finance", "publish_finance"} <= set(page.captions)


def test_start_page_leads_to_failures_first_and_to_pipelines():
    trouble = LineagePage("/lineage").html.partition('id="trouble"')[2].partition("</section>")[0]
    assert re.findall('href="(.*?)"', trouble)[:4] == [
        of_dataset(warehouse.EXPORT_TABLE),
        of_dataset(BROKEN_TABLE),
        of_pipeline(warehouse.WIDE_PIPELINE, warehouse.PROJECT),
        of_pipeline(warehouse.BROKEN_PIPELINE, warehouse.PROJECT),
    ]
    assert "288 more datasets" in LineagePage("/lineage").words
    assert "251\N{EN DASH}300 of 300" in LineagePage("/lineage?kind=datasets&page=6").words
    found = LineagePage(f"/lineage?q={warehouse.SHARED_PIPELINE}&kind=pipelines").words
    assert sorted(re.findall(r"Pipeline in (\w+)", found)) == [warehouse.PROJECT, warehouse.OTHER_PROJECT]


def place(locator):
    box = locator.bounding_box()
    return pytest.approx((box["x"], box["y"], box["width"]), abs=1)


def is_inside(page, selector):
    return page.evaluate(
        """selector => [...document.querySelectorAll(selector)].every(one => {
            const [a, b] = [one, document.getElementById("graph")].map(one => one.getBoundingClientRect());
            return a.left >= b.left && a.right <= b.right && a.top >= b.top && a.bottom <= b.bottom;
        })""",
        selector,
    )


def test_graph_pans_zooms_fits_and_expands_in_place(server):
    with browse(has_touch=True) as page:
        page.set_viewport_size({"width": 1360, "height": 1100})
        page.goto(address := server.url + of_dataset(LATE_MART))
        keep_picture(page, "lineage", whole=False)
        start, boxes = page.locator(".start rect").first, page.locator(".box")
        x, y, width = place(start).expected
        assert is_inside(page, ".start")
        assert not is_inside(page, ".box")

        # A drag that begins on a link moves the graph, and follows nothing.
        page.mouse.move(x + 20, y + 20)
        page.mouse.down()
        page.mouse.move(x - 80, y + 50, steps=4)
        page.mouse.up()
        assert ((x - 100, y + 30, width), page.url) == (place(start), address)
        page.locator("#graph").press("ArrowLeft")
        assert (x - 20, y + 30, width) == place(start)
        page.keyboard.press("+")
        assert place(start).expected[2] == pytest.approx(width * 1.25, abs=1)
        page.get_by_label("Zoom out").click()
        assert (x - 20, y + 30, width) == place(start)

        touch = page.context.new_cdp_session(page)

        def move_fingers(*gestures):
            for kind, points in zip(("touchStart", "touchMove", "touchEnd"), (*gestures, []), strict=True):
                fingers = [{"x": left, "y": y + 130, "id": number} for number, left in enumerate(points)]
                touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
            expect(page.locator(".dragging")).to_have_count(0)

        move_fingers([600], [660])
        assert (x + 40, y + 30, width) == place(start)
        move_fingers([550, 650], [500, 700])
        assert place(start).expected[2] == pytest.approx(width * 2, abs=2)

        page.get_by_role("button", name="Fit").click()
        assert is_inside(page, ".box")
        page.get_by_role("link", name="Show in the graph").click()
        broken = boxes.filter(has_text="Load failed")
        assert is_inside(page, f"#{broken.get_attribute('id')}")

        before, words = boxes.count(), page.locator("#drawn").inner_text()
        button = page.get_by_label(re.compile(r"1 more upstream of .*invoice_deduplicated"))
        anchor = page.locator(f"#{button.get_attribute('data-anchor')} rect").first
        kept = place(anchor)
        page.evaluate("window.isSamePage = true")
        button.click()
        expect(boxes).to_have_count(before + 1)
        assert place(anchor).expected == kept
        assert page.evaluate("window.isSamePage")
        assert page.locator("#drawn").inner_text() != words
        expanded = page.url
        assert "expand=" in expanded
        page.go_back()
        expect(boxes).to_have_count(before)
        assert place(anchor).expected == kept
        page.goto(expanded)
        expect(boxes).to_have_count(before + 1)
        broken.locator("a").first.click()
        expect(page.locator("h1")).to_have_text(BROKEN_TABLE.name)


def test_graph_shows_and_expands_without_javascript(server):
    with browse(java_script_enabled=False) as page:
        page.goto(server.url + of_dataset(HUB))
        expect(page.get_by_role("button", name="Fit")).to_be_hidden()
        before = page.locator(".box").count()
        page.get_by_label(f"more downstream of {HUB.name}").click()
        expect(page.locator(".box")).to_have_count(before + 10)
        expect(page.locator(".start")).to_be_in_viewport()
