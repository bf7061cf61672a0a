import json
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeledger.openlineage.arrays import as_utf8, item_spans

TEXTS = st.text('ab"\\[]{},é😀\n', max_size=30)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**9), 10**9) | TEXTS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXTS, inner, max_size=4),
    max_leaves=8,
)


def items(body):
    return [json.loads(body[start:end]) for start, end in item_spans(body)]


@given(st.lists(VALUES, max_size=6), st.sampled_from([None, 1]), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_items_are_those_of_the_json_module_on_either_side_of_the_window(values, indent, encoding):
    body = json.dumps(values, indent=indent, ensure_ascii=False).encode(encoding)
    with patch("pipeledger.openlineage.arrays._WINDOW", 32):
        assert items(as_utf8(body)) == values


@pytest.mark.parametrize(
    "body", [b"[", b"[1", b"[1,]", b"[,]", b"[1 2]", b"[1] 2", b'[{"a":}]', b'["a', b"[{]", b"[x]"]
)
def test_broken_array_is_refused_with_its_place(body):
    with pytest.raises(ValueError, match=r"at byte \d"):
        list(item_spans(body))
