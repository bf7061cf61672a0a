import json

from hypothesis import given, settings
from hypothesis import strategies as st

from pipeledger.model import codec
from pipeledger.model.preparation import Preparer, Scope
from pipeledger.model.redaction import Redactor
from pipeledger.openlineage.translation import translate
from tests.support.openlineage import event, table

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=5,
)


@settings(max_examples=300)
@given(st.data(), JSON)
def test_event_with_any_value_anywhere_is_refused_or_can_be_spooled(data, value):
    lineage = {
        "fields": {
            "c": {
                "inputFields": [{"namespace": "n", "name": "a", "field": "f", "transformations": [{"type": "DIRECT"}]}]
            }
        }
    }
    output = table(
        "b",
        5,
        schema={"fields": [{"name": "c", "type": "int"}]},
        columnLineage=lineage,
        symlinks={"identifiers": [{"namespace": "n", "name": "z", "type": "TABLE"}]},
    )
    facets = {
        "airflow": {"dagRun": {"dag_id": "d", "run_id": "r", "run_type": "manual"}, "taskInstance": {"try_number": 1}},
        "errorMessage": {"message": "m", "stackTrace": "s"},
    }
    whole = holder = json.loads(
        json.dumps(event("COMPLETE", 1, "job", "r", ("p", "q"), [table("a")], [output], **facets))
    )
    while True:
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
        if not (isinstance(holder[key], dict | list) and holder[key]) or data.draw(st.integers(0, 4)) == 0:
            holder[key] = value
            break
        holder = holder[key]
    try:
        events = translate(whole)
    except ValueError:
        return
    prepared = tuple(Preparer(Scope("p", "e", None), Redactor()).prepare(events))
    assert codec.decode(codec.encode(prepared)) == prepared
