"""Reads the manual's pages: their sections, code blocks and tables."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Block:
    language: str
    text: str

    @property
    def file_name(self):
        """Return the name in a first line such as `# dags/orders.py`, which tells the reader to save the block."""
        found = re.match(r"# ([\w/]+\.\w+)\n", self.text)
        return found and found[1]

    @property
    def commands(self):
        """Return each command of a console block, with the output that is shown for it."""
        return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", self.text, re.MULTILINE)


def page(name):
    return (DOCS / f"{name}.md").read_text()


def blocks(text):
    return [Block(*found) for found in BLOCK.findall(text)]


def sections(text):
    """Return the text under each heading but the title, up to the next heading of any level."""
    _, *parts = re.split(r"^#{2,} (.*)\n", text, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def tables(text):
    """Return each table as its rows, each of which maps the column headings to its cells."""
    found = []
    for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
        heading, _, *rows = (
            [cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in table.splitlines()
        )
        found.append([dict(zip(heading, row, strict=True)) for row in rows])
    return found


def code_words(text):
    return re.findall(r"`([^`]+)`", text)
