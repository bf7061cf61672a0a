"""No template may leave out rows or text without saying so."""

import pytest
from jinja2 import nodes

from pipeledger.web.rendering import _TEMPLATES

#: They count what they leave out.
MAY_SLICE = ("some", "some_rows", "some_inline", "error")
COUNTERS = ("index", "index0", "revindex", "revindex0")


def silent_cuts(node, may_slice=False):
    """Yield the line of each slice, limit on a loop's counter, and text that is cut with no mark."""
    # What goes into an address is not shown.
    if isinstance(node, nodes.Call) and getattr(node.node, "name", None) == "link":
        return
    if isinstance(node, nodes.Slice) and not may_slice:
        yield node.lineno
    elif isinstance(node, nodes.Compare) and any(operand.op in ("lt", "lteq", "gt", "gteq") for operand in node.ops):
        yield from (node.lineno for one in node.find_all(nodes.Getattr) if one.attr in COUNTERS)
    elif isinstance(node, nodes.Filter) and (node.name in ("batch", "slice") or is_unmarked_truncation(node)):
        yield node.lineno
    for child in node.iter_child_nodes():
        yield from silent_cuts(child, may_slice or (isinstance(node, nodes.Macro) and node.name in MAY_SLICE))


def is_unmarked_truncation(node):
    ends = [*node.args[2:3], *(keyword.value for keyword in node.kwargs if keyword.key == "end")]
    return node.name == "truncate" and any(getattr(end, "value", None) not in ("…", "...") for end in ends)


def test_no_template_cuts_silently():
    """Use ui.some, ui.some_rows or ui.some_inline for a list, and `breakable` or `shortened` for a text."""
    sources = {name: _TEMPLATES.loader.get_source(_TEMPLATES, name)[0] for name in _TEMPLATES.list_templates()}
    assert "pipelines.html" in sources
    assert [f"{name}:{line}" for name, text in sources.items() for line in silent_cuts(_TEMPLATES.parse(text))] == []


@pytest.mark.parametrize(
    "source",
    [
        "{% for row in rows[:10] %}{% endfor %}",
        "{% macro own(rows) %}{{ rows[-3:] }}{% endmacro %}",
        "{% for row in rows %}{% if loop.index <= 200 %}{% endif %}{% endfor %}",
        "{% for row in rows %}{{ row if 5 > loop.index0 }}{% endfor %}",
        "{{ rows|batch(5)|first }}",
        "{{ name[:40] }}",
        "{{ name|truncate(40, true, '') }}",
        "{{ name|truncate(40, end='') }}",
    ],
)
def test_each_way_to_cut_is_noticed(source):
    assert len(list(silent_cuts(_TEMPLATES.parse(source)))) == 1
