"""docs/tags.md lists the tags, keys and facets that the code reads, and no others."""

import ast
import re

from pipeledger.config import schema
from pipeledger.dbt import declarations as dbt
from pipeledger.model import tags
from pipeledger.model.declarations import BY_NODE, Declaration
from pipeledger.openlineage.trimming import READ
from tests.support.manual import ROOT, blocks, code_words, page, sections, tables

SECTIONS = sections(page("tags"))
[ROWS] = tables(SECTIONS["Every tag"])
EXAMPLES = {row["Tag"].strip("`"): row["Example"].strip("`") for row in ROWS}
AIRFLOW, DAGSTER = ROOT / "airflow_plugin" / "pipeledger_airflow", ROOT / "dagster_integration" / "pipeledger_dagster"


def marked(column):
    return {row["Tag"].strip("`") for row in ROWS if row[column] == "yes"}


def listed(section, column):
    [rows] = tables(SECTIONS[section])
    return [code_words(row[column]) for row in rows]


def constant(path, name):
    """Read it from the source, since importing an orchestrator changes the process's logging."""
    return ast.literal_eval(re.search(rf"^{name} = (.*)", path.read_text(), re.MULTILINE)[1])


def taken_by(entry):
    """Return the tags whose settings the config allows on this kind of entry."""
    keys = {field.alias or name for name, field in entry.model_fields.items()} | {"partitions_within"}
    return {tag for tag, (field, _) in tags._TAGS.items() if field in keys}


def test_every_tag_is_listed_with_an_example_that_declares_something():
    assert EXAMPLES.keys() == tags._TAGS.keys()
    for tag, example in EXAMPLES.items():
        declaration, problems = tags.declaration_from_tags([(tag, example)])
        assert (declaration != Declaration(), problems) == (True, []), tag


def test_each_tag_is_marked_where_it_applies():
    assert marked("DAG or job") == taken_by(schema.Pipeline)
    assert marked("Task or op") == BY_NODE.keys() == set(constant(DAGSTER / "declarations.py", "_OP_TAGS"))
    # An asset's upstreams are its deps, and its limit is that of its step.
    assert marked("Asset") == taken_by(schema.Dataset) - {"upstream"} | {"max_duration"}
    assert marked("dbt") == {tag for tag, _ in dbt._pairs(EXAMPLES)}


def test_shown_problem_is_the_real_one():
    [shown] = blocks(SECTIONS["Every tag"])
    assert tags.declaration_from_tags([("criticality", "urgent")])[1] == shown.text.splitlines()


def test_airflows_ignore_tag_and_extras():
    assert constant(AIRFLOW / "dags.py", "IGNORE_TAG") in code_words(SECTIONS["Airflow"].split("```")[-1])
    extras = [list(constant(AIRFLOW / "lineage" / "assets.py", name)) for name in ("_ROWS", "_BYTES", "_COLUMNS")]
    assert listed("Airflow", "Keys, in any letter case") == extras


def test_dagsters_metadata():
    source = "".join((DAGSTER / name).read_text() for name in ("metadata.py", "asset_events.py"))
    read = set(re.findall(r'"(dagster/\w+)"', source)) - {"dagster/code_version"}  # that one is an event's tag
    assert {key for keys in listed("Dagster", "Metadata") for key in keys} == read


def test_dbts_other_spellings():
    pairs = zip(listed("dbt", "Also accepted"), listed("dbt", "For"), strict=True)
    assert {other: tag for [other], [tag] in pairs} == dbt._TAGS


def test_openlineage_facets():
    read = READ["run"]["facets"] | READ["job"]["facets"] | READ["dataset"]["facets"]
    assert {facet for facets in listed("OpenLineage", "Facet") for facet in facets} == read
