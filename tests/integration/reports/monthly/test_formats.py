import csv
import io
import json
import re
import subprocess
import sys
from datetime import timedelta

import pytest

from tests.support.cli import cli
from tests.support.clock import at
from tests.support.past_runs import past_run, store

HTML, FORMULA = "<img src=//x onerror=alert(1)>", "=HYPERLINK(1)"


@pytest.fixture
def month(sqlite_url, clock, write_config):
    """Twenty pipelines each miss one day, the last ones for longest. Two more have one name."""
    clock.now = at("2026-12-01 00:30")
    write_config(f"pipelines: [{{match: {{name: '*'}}, owner: '{FORMULA}', freshness_sla: 20d}}]")
    names = [HTML, *(f"p{number:02}" for number in range(1, 20))]
    store(
        *(past_run(name, at("2026-11-01 01:00")) for name in names),
        *(past_run(name, at("2026-11-21 02:00") + timedelta(hours=late)) for late, name in enumerate(names)),
        *(past_run("twin", at("2026-11-30"), error=HTML, project=project) for project in ("north", "south")),
    )


def test_terminal_shows_last_month_worst_first_and_says_what_it_cuts(month):
    words = cli("report", "--limit", "3").words
    assert "Report for November 2026" in words
    assert "SLAs missed 20 of 20 (20 misses, 8d18h late)" in words
    assert re.findall(r"(p\d\d) +2026-11-21 01:00", words) == ["p19", "p18", "p17"]
    for cut in ("and 15 more", "17 more missed SLAs not shown", "17 more misses not", "19 more pipelines not"):
        assert cut in words
    assert "counts once in the total" in words


def test_json_and_csv_are_whole_and_agree(month):
    report = cli("report", "--json", "--limit", "3").json
    rows = list(csv.DictReader(io.StringIO(cli("report", "--csv", "--limit", "3").out.removeprefix("\ufeff"))))
    assert (len(report["misses"]), report["left_out"]) == (20, {})
    for section, value in report.items():
        if isinstance(value, list):
            assert len([row for row in rows if row["section"] == section]) == len(value), section
    misses = [row for row in rows if row["section"] == "misses"]
    assert [float(row["minutes"]) for row in misses] == [60 * hours for hours in range(20, 0, -1)]
    assert {(row["owner"], row["month"], row["began_at"]) for row in misses} == {
        (f"'{FORMULA}", "2026-11", "2026-11-21 01:00:00")
    }
    [error] = [row for row in rows if row["section"] == "errors"]
    assert sorted(error["pipelines"].split("; ")) == ["twin (north)", "twin (south)"]


def test_html_is_one_file_that_loads_and_runs_nothing(month, tmp_path):
    assert cli("report", "-o", tmp_path / "November.HTML").code == 0
    html = (tmp_path / "November.HTML").read_text("utf-8")
    assert html == cli("report", "--html").out
    tags = re.findall(r"<(\w+)([^>]*)>", html)
    assert {name for name, _ in tags}.isdisjoint({"script", "img", "link", "iframe", "a"})
    assert not [rest for _, rest in tags if re.search(r"src=|href=|url\(", rest)]
    assert "&lt;img src=//x" in html
    assert "5 more misses not shown" in html


def test_files_need_no_extra(month, tmp_path):
    script = (
        "import sys; sys.modules.update(jinja2=None, markupsafe=None, fastapi=None)\n"
        "from pipeledger.cli.app import main; main(sys.argv[1:])"
    )
    command = [sys.executable, "-c", script, "report", "--month", "2026-01", "--html"]
    assert "Report for January 2026" in subprocess.check_output(command, text=True)


def test_project_narrows_it_and_an_empty_month_claims_nothing(month, tmp_path):
    assert cli("report", "--project", "north", "-o", tmp_path / "north.json").code == 0
    report = json.loads((tmp_path / "north.json").read_text())
    assert (report["failures"], report["cost"]["runs"], report["slas"]["compliance_rate"]) == (1, 1, None)
    assert "No SLA was measured" in cli("report", "--month", "2026-10").words


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--month", "November"], '--month "November" is not a month. Write it like 2026-11.'),
        (["--month", "2026-13"], "is not a month"),
        (["--month", "0000-01"], "is not a month"),
        (["--month", "2027-01"], "--month 2027-01 has not begun. The latest is 2026-12."),
        (["--json", "--csv"], "Choose one of"),
        (["-o", "report.pdf"], "names no format"),
        (["-o", "no/such/folder/report.csv"], "cannot be written"),
        (["--owner", "nobody"], 'Nothing has the owner "nobody"'),
    ],
)
def test_wrong_use(sqlite_url, clock, flags, message):
    clock.store(past_run("orders", at("2026-12-01")))
    result = cli("report", *flags)
    assert (result.code, message in result.words) == (2, True), result.words
