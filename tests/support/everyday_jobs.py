"""What a manager, an on-call engineer and an analyst do in the made-up warehouse, by clicking and typing alone.

Each job takes the browser's tab, and `pages`: that tab, or the frame in which Airflow shows ours.
A limited user may read and edit only FINANCE_DAGS, which leave out the broken source.
"""

import csv
import re
from pathlib import Path

from playwright.sync_api import expect

from tests.support import warehouse
from tests.support.warehouse import FINANCE, LATE_MART

FINANCE_DAGS = (*warehouse.LATE_PIPELINES[1:], warehouse.STEADY_PIPELINE)
_HIDDEN = (warehouse.BROKEN_PIPELINE, "etl_reader", warehouse.WIDE_PIPELINE, warehouse.FLAKY_PIPELINE, warehouse.GROWTH)


class Visit:
    def __init__(self, tab, pages, *, is_limited=False):
        self.tab, self.pages, self.is_limited = tab, pages, is_limited

    def go(self, name, within="main", *, exact=False):
        self.click(self.pages.locator(within).get_by_role("link", name=name, exact=exact).first)

    def press(self, name):
        self.click(self.pages.get_by_role("button", name=name, exact=True))

    def search(self, words):
        self.pages.locator("#find").fill(words)
        self._leave(lambda: self.pages.locator("#find").press("Enter"))

    def click(self, target):
        self._leave(target.click)

    def sees(self, part, text):
        expect(self.pages.locator(part).first).to_contain_text(text, timeout=60_000)

    def text(self, part="main"):
        return " ".join(self.pages.locator(part).first.text_content().split())

    def download(self, name):
        with self.tab.expect_download() as download:
            self.pages.get_by_role("link", name=name, exact=True).click()
        return Path(download.value.path()).read_text("utf-8-sig")

    def _leave(self, action):
        """Wait for the page that the action leads to, and check that it keeps other teams' secrets."""
        self.pages.locator("body").evaluate("body => body.classList.add('left')")
        action()
        self.pages.locator("body:not(.left) footer").wait_for()
        markup = self.pages.locator("body").inner_html().replace("<wbr>", "")
        assert not [name for name in _HIDDEN if self.is_limited and name in markup]


def manager_finds_what_a_team_missed(visit):
    visit.go("Teams", "header")
    assert (warehouse.SUPPLY in visit.text()) != visit.is_limited
    visit.go(FINANCE)
    visit.sees(".verdict", "8 of 9 SLAs are breached")
    visit.go("Last month's report")
    # The miss of 17 days ago is in that month or in this one.
    misses, mails = visit.text("#misses"), visit.download("HTML to mail")
    visit.go("→", "[aria-label=Months]")
    misses, mails = misses + visit.text("#misses"), mails + visit.download("HTML to mail")
    for text in (misses, mails):
        assert re.search(f"{warehouse.STEADY_PIPELINE}.*The API answered 503", text, re.DOTALL)
        assert warehouse.FLAKY_PIPELINE not in text
    assert LATE_MART.name in misses
    cells = {cell for row in csv.reader(visit.download("CSV").splitlines()) for cell in row}
    assert {FINANCE, *warehouse.LATE_PIPELINES[1:]} <= cells
    visit.go("Show all teams")
    assert (warehouse.FLAKY_PIPELINE in visit.text()) != visit.is_limited


def engineer_takes_the_incident_and_finds_what_to_rerun(visit, name):
    visit.go("Overview", "header")
    expect(visit.pages.locator("#incidents li", has_text="8 SLAs breached")).to_have_count(1)
    visit.click(visit.pages.locator("#incidents li", has_text="8 SLAs breached").locator("a.name"))
    visit.sees("#affected", LATE_MART.name)
    visit.sees("#told", "no route matches")
    visit.sees("#plan", "airflow dags clear transform_billing")
    if visit.is_limited:
        visit.sees("#plan", "in DAGs that you may not read")
        visit.sees("#respond", "permission to edit every DAG that it concerns")
        return
    visit.sees("#cause", "The role expired at midnight.")
    steps = visit.pages.locator("#plan .command pre").all_text_contents()
    order = [next(at for at, step in enumerate(steps) if one in step) for one in ("ingest_b", "stage_b", "publish_f")]
    assert order == sorted(order)
    visit.pages.locator("#plan").get_by_role("button", name="Copy").first.click()
    visit.sees("#plan .command", "Copied")

    if visit.pages.get_by_label("Your name").count():
        visit.pages.get_by_label("Your name").fill(name)
    visit.press("Acknowledge")
    visit.sees("#standing", f"Acknowledged by {name}")
    visit.pages.get_by_label("Assignee").fill("database team")
    visit.press("Assign")
    visit.sees("#standing", "Assigned to database team")
    visit.pages.get_by_label("Note").fill("Extending the <role>.")
    visit.press("Add note")
    visit.sees("#timeline", "Extending the <role>.")
    visit.press("Snooze")
    visit.sees("#standing", "Snoozed until")
    visit.go("Open the run")
    visit.sees("#failures", re.compile(rf"{warehouse.BROKEN_TASK}.*Try 3.*Try 2.*Try 1", re.DOTALL))


def engineer_reads_a_wide_run_and_closes_its_incident(visit):
    visit.go("Incidents", "header")
    visit.go(warehouse.WIDE_PIPELINE)
    visit.go("Open the run")
    failed = [f"{warehouse.MAPPED_TASK}[{key}]" for key in warehouse.FAILED_MAP_KEYS] + [*warehouse.FAILED_TASKS]
    first_rows = visit.pages.locator("#tasks tbody th").all_text_contents()[:8]
    assert [row.strip() for row in first_rows] == failed
    assert visit.text("#failures").count("The portal refused filing") >= 12
    visit.sees("#tasks", "of 150")
    visit.go(re.compile(r"Incident \d"))
    visit.pages.get_by_text("Close by hand").click()
    visit.press("Close incident")
    visit.sees("#standing", "Closed")


def analyst_learns_why_a_table_is_stale_and_traces_a_column(visit):
    visit.search("REVENUE recognition_daily")
    found = visit.pages.locator("#datasets li", has_text=LATE_MART.name)
    assert len(set(found.all_text_contents())) == (1 if visit.is_limited else 2)
    visit.click(found.filter(has_text="Breached").locator("a.name"))
    visit.sees("main", "upstream" if visit.is_limited else warehouse.BROKEN_PIPELINE)
    visit.go("Lineage", exact=True)
    boxes = visit.pages.locator("#graph .box")
    assert len(set(boxes.all_text_contents())) == boxes.count() > 5
    drawn = boxes.count()
    visit.pages.get_by_role("button", name="Fit").click()
    visit.pages.locator("#graph [id^=more-][data-anchor]").first.click()
    expect(boxes.nth(drawn)).to_be_attached(timeout=60_000)
    if not visit.is_limited:
        visit.sees("#cause", warehouse.BROKEN_TABLE.name)
        visit.pages.get_by_role("link", name="Show in the graph").click()
        expect(boxes.filter(has_text="Load failed")).to_be_in_viewport()

    visit.search(warehouse.FILTERED_TABLE.name)
    visit.go(warehouse.FILTERED_TABLE.name, "#datasets", exact=True)
    visit.go("status", "#columns", exact=True)
    visit.sees("#all", "Indirect, no column lineage")


def analyst_finds_a_missing_day_and_a_failed_check(visit):
    visit.search(warehouse.PARTITIONED[-1].name)
    visit.go(warehouse.PARTITIONED[-1].name, "#datasets", exact=True)
    visit.sees("#partitions", "1 missing")
    visit.search(warehouse.CHECKED_TABLE.name)
    visit.go(warehouse.CHECKED_TABLE.name, "#datasets", exact=True)
    visit.sees("#checks", warehouse.FAILED_CHECK)


def do_every_job(visit, name):
    manager_finds_what_a_team_missed(visit)
    analyst_learns_why_a_table_is_stale_and_traces_a_column(visit)
    engineer_takes_the_incident_and_finds_what_to_rerun(visit, name)
    if not visit.is_limited:
        analyst_finds_a_missing_day_and_a_failed_check(visit)
        engineer_reads_a_wide_run_and_closes_its_incident(visit)
