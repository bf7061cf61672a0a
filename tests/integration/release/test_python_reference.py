"""docs/python-api.md has every public name. test_public_surface.py keeps the pinned list equal to each `__all__`."""

import re

import pytest

from pipeledger.providers import Capability
from tests.support.manual import ROOT, code_words, page, sections

SECTIONS = sections(page("python-api"))
LINE = re.compile(r"pipeledger(?:_\w+|\.[a-z]+(?=\.))?\.(\w+)(?:\.(\w+))?(?:\((.*)\))?")
PINNED = [
    found.groups()
    for found in map(LINE.fullmatch, (ROOT / "tests" / "fixtures" / "public_surface.txt").read_text().splitlines())
    if found
]


def entry(name):
    """Return the section that has the name as its heading, with any that it inherits, or else its row of a table."""
    if text := SECTIONS.get(f"`{name}`"):
        return "".join([text, *map(entry, re.findall(r"has the (?:fields|methods) of `(\w+)`", text))])
    return "".join(re.findall(rf"^\| `{name}` \|.*", page("python-api"), re.MULTILINE))


def signatures(text, name):
    """Return the arguments of each documented call, spelled as the pinned list spells them."""
    if short := re.search(r"`STEP` stands for `(.*?)`", text):
        text = text.replace("(STEP", f"({short[1]}")
    calls = (re.fullmatch(rf"{name}\((.*)\)", word) for word in code_words(text))
    flat = (re.sub(r"\(.*?\)", "", call[1]) for call in calls if call)
    return [[re.sub("=.*", "=", one) for one in call.split(", ") if one not in ("", "*")] for call in flat]


def is_documented(name, member, arguments):
    text = re.sub(r"```.*?```", "", entry(name), flags=re.DOTALL)
    if arguments is None:
        return bool(text) and (member is None or member in code_words(text))
    wanted = [one for one in arguments.split(", ") if one not in ("", "self")]
    if member != "__init__":
        return wanted in signatures(text, member or name)
    # A record's constructor takes its fields.
    found = signatures(text, name)
    return wanted in found if found else {one.rstrip("=") for one in wanted} <= set(code_words(text))


def test_every_class_method_argument_and_field_is_in_the_reference():
    assert {"Ledger", "current_node", "ETLMonitor", "captured", "dataset_gate"} <= {name for name, *_ in PINNED}
    assert [line for line in PINNED if not is_documented(*line)] == [], "Add these to docs/python-api.md."


@pytest.mark.parametrize(
    "line", [("Nothing", None, None), ("SlaStatus", "colour", None), ("Ledger", "tick", "self, now=, force=")]
)
def test_an_omission_is_noticed(line):
    assert not is_documented(*line)


def test_every_capability_is_in_the_reference():
    assert {flag.name for flag in Capability} <= set(code_words(entry("Capability")))
