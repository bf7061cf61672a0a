"""Each page's `console` and `pycon` examples print what it shows, when run in order on the manual's shop.

After a deliberate change of output, run this file with UPDATE_MANUAL=1, and read the difference in docs/.
"""

import doctest
import io
import os
import shlex
import shutil
import sqlite3
from contextlib import closing, redirect_stdout
from pathlib import Path

import pytest

import pipeledger.providers.worker  # noqa: F401 (the clock moves only the modules that are loaded)
from tests.support.cli import cli
from tests.support.manual import BLOCK, DOCS, Block, page
from tests.support.manual_shop import CONFIG, NOW, open_shop

# The tutorials need an orchestrator, and tests/release follows them.
PAGES = [
    *("alerts", "bad-data", "commands", "concepts", "config", "control", "forecasts", "openlineage", "providers"),
    *("lineage", "python", "python-api", "repair", "secrets", "slas", "tables"),
]


def typed(command, shown):
    program, *arguments = shlex.split(command)
    if program == "cat":  # this is how a page gives the reader a file
        Path(*arguments).write_text(shown)
        return shown
    assert program == "pipeledger"
    result = cli(*arguments)
    return "".join(f"{line.rstrip()}\n" for line in (result.out + result.err).splitlines())


def evaluated(source, names):
    with redirect_stdout(io.StringIO()) as printed:
        exec(compile(source, "<manual>", "single"), names)
    return printed.getvalue()


def as_it_runs(block, names):
    """Return the block's text, with the output that it has now."""
    if block.file_name:
        Path(block.file_name).write_text(block.text)
    if block.language == "console":
        return "".join(f"$ {command}\n{typed(command, shown)}" for command, shown in block.commands)
    if block.language == "pycon":
        sources = [example.source for example in doctest.DocTestParser().get_examples(block.text)]
        return "".join(">>> " + "\n... ".join(one.splitlines()) + "\n" + evaluated(one, names) for one in sources)
    return block.text


@pytest.fixture
def shop(tmp_path_factory, clock, write_config, webhook, home, monkeypatch):
    """The first test fills the store, and the others copy it."""
    write_config(CONFIG)
    monkeypatch.chdir(home)
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setenv("CHAT_URL", webhook.url)
    kept = tmp_path_factory.getbasetemp() / "manual_shop.db"
    if kept.exists():
        shutil.copy(kept, home / "pipeledger.db")
    else:
        open_shop(clock)
        with closing(sqlite3.connect(home / "pipeledger.db")) as connection:
            connection.execute("VACUUM INTO ?", [str(kept)])
    clock.now = NOW


@pytest.mark.parametrize("name", PAGES)
def test_examples_print_what_the_page_shows(name, shop, home):
    names = {}

    def run(found):
        text = as_it_runs(Block(*found.groups()), names).replace(str(home), "/home/ann/.pipeledger")
        return f"```{found[1]}\n{text}```"

    try:
        printed = BLOCK.sub(run, page(name))
    finally:
        for opened in {"ledger", "monitor"} & names.keys():
            names[opened].close()
    if os.environ.get("UPDATE_MANUAL"):
        (DOCS / f"{name}.md").write_text(printed)
    assert printed.splitlines() == page(name).splitlines(), "If the new output is right, run with UPDATE_MANUAL=1."
