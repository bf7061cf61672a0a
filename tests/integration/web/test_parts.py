"""The macros that every page shares."""

import re
from html import unescape
from urllib.parse import urlencode

import pytest

from pipeledger.web.rendering import _TEMPLATES

LIST = "{%% call(row) ui.some(rows, %s) %%}<li>[{{ row }}]</li>{%% endcall %%}"
TABLE = "{%% call(row) ui.some_rows(rows, %s) %%}<tr><td>[{{ row }}]</td></tr>{%% endcall %%}"
SENTENCE = "{%% call(row) ui.some_inline(rows, %s) %%}[{{ row }}]{%% endcall %%}"


def draw(source, **values):
    template = _TEMPLATES.from_string('{% import "parts.html" as ui with context %}' + source)
    return template.render(link=lambda path, **query: f"{path}?{urlencode(query)}", **values)


def words(html):
    return " ".join(re.sub("<[^>]*>", " ", html.replace("<wbr>", "")).split())


@pytest.mark.parametrize("form", [LIST, TABLE])
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("3, 'anomaly'", "[a] [b] [c]"),
        ("2, 'anomaly'", "[a] [b] 1 more anomaly [c]"),
        ("1, 'anomaly', '/all'", "[a] 2 more anomalies →"),
        ("1, 'process', '/all', total=1203", "[a] 1,202 more processes →"),
        ("2, 'day', total=7", "[a] [b] 1 more day [c] 4 more days not shown"),
    ],
)
def test_cut_list_accounts_for_every_row(form, arguments, expected):
    assert words(draw(form % arguments, rows=iter("abc"))) == expected


def test_cut_sentence_counts_the_rest():
    assert words(draw(SENTENCE % "2, 'table'", rows="abcde")) == "[a], [b] and 3 more tables"
    assert words(draw(SENTENCE % "2, 'table'", rows="ab")) == "[a], [b]"


def test_more_is_said_without_a_count_but_not_of_nothing():
    assert words(draw("{{ ui.more(none, 'run', '/runs') }}{{ ui.more(0, 'run') }}")) == "More runs →"


@pytest.mark.parametrize(
    "name", ["s3://lake/finance.fct_revenue__by_region", "x" * 300, "<b>a</b>&two_words_and_more" * 3, "." * 40]
)
def test_long_name_is_whole_and_has_no_long_piece(name):
    pieces = draw("{{ name|breakable }}", name=name).split("<wbr>")
    assert "".join(pieces) == draw("{{ name }}", name=name)
    assert max(len(unescape(piece)) for piece in pieces) < 30


def test_long_name_breaks_between_its_parts():
    pieces = draw("{{ 's3://lake/finance.fct_revenue__by_region'|breakable }}").split("<wbr>")
    assert pieces == ["s3://", "lake/", "finance.", "fct_", "revenue__", "by_", "region"]


def test_sentence_gains_breaks_only_in_its_long_names():
    text = "<i>  raw.orders feeds\nanalytics_prod.finance.revenue, e.g. daily"
    expected = "&lt;i&gt;  raw.orders feeds\nanalytics_<wbr>prod.<wbr>finance.<wbr>revenue, e.g. daily"
    assert draw("{{ text|breakable }}", text=text) == expected


def test_each_owner_has_a_link():
    links = re.findall('href="(.*?)"', draw("{{ ui.owners('data@x, Équipe A') }}"))
    assert links == ["/team?owner=data%40x", "/team?owner=%C3%89quipe+A"]
    assert words(draw("{{ ui.owners(none, 'No owner') }}")) == "No owner"


def test_error_keeps_every_line():
    lines = [f"  <line {number}>" for number in range(30)]
    html = draw("{{ ui.error(text) }}", text="\n".join(lines))
    assert "\n".join(re.findall("<pre>(.*?)</pre>", html, re.DOTALL)) == draw("{{ text }}", text="\n".join(lines))
    assert "22 more lines" in html
