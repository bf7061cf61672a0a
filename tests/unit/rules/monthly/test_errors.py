import pytest

from pipeledger.rules.monthly.errors import error_pattern


@pytest.mark.parametrize(
    ("message", "pattern"),
    [
        ("Timed out after 30.5s, 1,204 rows in", "Timed out after <n>s, <n> rows in"),
        ("Run 3F2504E0-4F89-11D3-9A0C-0305E82C3301 was lost", "Run <id> was lost"),
        ("Query 01b2c3d4e5 failed at 0x7f3a", "Query <id> failed at <id>"),
        ("Request K9x2Lm7Qp4Zr was refused", "Request <id> was refused"),
        ("No file for 2026-11-03T04:05:06.789+01:00, nor at 9:30", "No file for <time>, nor at <time>"),
        ("s3://raw/dt=2026-11-03/part-00017.csv is empty", "s3://raw/dt=<time>/part-<n>.csv is empty"),
        ("Table orders_20261103 on 10.0.3.17:5432\n  is locked", "Table orders_<n> on <n>:<n> is locked"),
        ("Not utf8 in int64 column address2", "Not utf8 in int64 column address2"),
        ("HTTP 503 for page 12", "HTTP 503 for page <n>"),
        ("404 Client Error", "404 Client Error"),
        ("ORA-00942: no such table, exit code 137", "ORA-00942: no such table, exit code 137"),
        ("duplicate key\nDETAIL:  Key (email)=(ana) exists.\n[SQL: INSERT INTO users]", "duplicate key"),
        ("", ""),
    ],
)
def test_ids_times_and_numbers_are_marked_and_codes_stay(message, pattern):
    assert error_pattern(message) == pattern


def test_long_messages_that_start_alike_are_one():
    assert error_pattern("word " * 60 + "a") == error_pattern("word " * 60 + "b")
