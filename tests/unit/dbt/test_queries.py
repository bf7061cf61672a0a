import pytest

from pipeledger.dbt.queries import without_literals


@pytest.mark.parametrize(
    ("adapter", "sql", "wanted"),
    [
        ("postgres", "a 'it''s' b -- don't\nc", "a '0' b  \nc"),
        ("postgres", r"a 'x\' b E'y\'z' c", "a '0' b E'0' c"),
        ("postgres", """a "o'clock" $k$ it's $k$ b$1""", """a "o'clock" '0' b$1"""),
        ("snowflake", r"a 'x\'y' // z", "a '0'"),
        ("bigquery", 'a "x" `it\'s` """y"z""" # w', "a '0' `it's` '0'"),
        ("sqlserver", "[it's] N'x' /* y */ b", "[it's] N'0'   b"),
        ("postgres", "a 'never closed", "a '0'"),
    ],
)
def test_strings_and_comments_go_and_names_stay(adapter, sql, wanted):
    assert without_literals(sql, adapter) == wanted
