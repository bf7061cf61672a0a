import contextlib
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeledger.model.durations import format_duration, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90s", 90),
        ("30m", 1_800),
        ("1d", 86_400),
        ("1h30m", 5_400),
        ("6 Hours", 21_600),
        ("PT6H", 21_600),
        ("1.5h", 5_400),
    ],
)
def test_durations(text, seconds):
    assert parse_duration(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("6", "has no unit"),
        ("-1h", "not a duration"),
        ("P1M", "not a duration"),
        ("0s", "out of range"),
        ("9" * 50 + "d", "out of range"),
    ],
)
def test_bad_durations_say_what_to_write(text, words):
    with pytest.raises(ValueError, match=words):
        parse_duration(text)


@settings(max_examples=300)
@given(st.text("0123456789 .,-hmsdwPT٣", max_size=12))
def test_any_text_is_a_duration_or_a_value_error(text):
    with contextlib.suppress(ValueError):
        duration = parse_duration(text)
        assert timedelta() < parse_duration(format_duration(duration)) <= duration
