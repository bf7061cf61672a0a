"""The manual's snippets work, and its links and column names are real."""

import re
import shlex
import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import pytest
import typer

from pipeledger.cli.app import build
from pipeledger.model.datasets import parse_dataset
from pipeledger.model.events import CheckResult, Detail
from pipeledger.store import tables
from tests.support.cli import cli
from tests.support.manual import BLOCK
from tests.support.past_runs import ago, past_run, store
from tests.support.sql import query

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def snippets(language):
    return [
        pytest.param(text, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, text in enumerate(re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL))
    ]


@pytest.mark.parametrize("text", snippets("python"))
def test_python_runs(text, tmp_path, monkeypatch):
    for orchestrator in ("airflow", "dagster"):
        if orchestrator in text and not find_spec(orchestrator):
            pytest.skip(f"This environment has no {orchestrator}.")
    if "airflow.sdk" in text and version("apache-airflow").startswith("2."):
        pytest.skip("The example is for Airflow 3.")
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    (tmp_path / "snippet.py").write_text(text)
    done = subprocess.run([sys.executable, "snippet.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("text", snippets("yaml"))
def test_yaml_is_accepted(text, write_config, tmp_path):
    if text.startswith("organisations"):
        (tmp_path / "loads.yaml").write_text(text)
        result = cli("control", "register", tmp_path / "loads.yaml")
    else:
        write_config(text)
        result = cli("config", "check")
    assert result.code == 0, result.words


@pytest.mark.parametrize("text", snippets("sql"))
def test_sql_finds_something(text, sqlite_url):
    failed = Detail(checks=(CheckResult(parse_dataset("orders"), "has_rows", False),))
    store(past_run("orders", ago(hours=1), error="no rows", detail=failed, owner="sales"))
    assert query(sqlite_url, text)


@pytest.mark.parametrize("text", [one for one in snippets("sh") if "\npipeledger " in f"\n{one.values[0]}"])
def test_commands_and_their_options_exist(text):
    for line in re.findall(r"^pipeledger (.*)", text, re.MULTILINE):
        command, words = typer.main.get_command(build()), shlex.split(line.partition(" >")[0], comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("pipeledger", words)


def prose(page):
    return BLOCK.sub("", page.read_text())


def links(page):
    return re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", prose(page))


def anchors(page):
    """Return the anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in links(page):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_readme_leads_to_every_page():
    readme, *pages = PAGES
    assert set(pages) - {ROOT / path for path, _ in links(readme)} == set()


def test_documented_columns_exist():
    rows = re.findall(r"^\| `(meta_\w+)`.*\| (.*) \|$", (ROOT / "docs" / "tables.md").read_text(), re.MULTILINE)
    assert len(rows) > 15
    for name, columns in rows:
        assert set(re.findall(r"`(\w+)`", columns)) <= set(tables.metadata.tables[name].c.keys()), name


def test_files_that_the_architecture_names_exist():
    paths = re.findall(r"`([\w/]+(?:/|\.py))`", (ROOT / "docs" / "architecture.md").read_text())
    roots = [ROOT / one for one in ("src/pipeledger", "airflow_plugin", "dagster_integration")]
    assert len(paths) > 50
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []
