"""Redaction, by example and by fuzzing."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeledger.model.preparation import Preparer, Scope
from pipeledger.model.redaction import Redactor

SECRET = "xK9madeUp7q"


SECRETS = [
    "postgresql://etl:{}@db/shop",
    "password={}",
    "Pwd={{{}}};Server=x",
    '{{"api_key": "{}"}}',
    '{{\\"client_secret\\": \\"{}\\"}}',
    "CREATE USER u IDENTIFIED BY '{}'",
    "ALTER ROLE u WITH PASSWORD '{}'",
    "Authorization: Bearer {}",
    "--db-password {}",
    "https://x/y?sig={}&a=1",
    "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
]


@settings(max_examples=300)
@given(st.sampled_from(SECRETS), st.text("abc 12.\n", max_size=20), st.text("abc 12.\n", max_size=20))
def test_secret_is_removed_whatever_stands_around_it(form, before, after):
    redacted = Redactor().text(f"{before} {form.format(SECRET)} {after}")
    assert SECRET not in redacted
    assert redacted.startswith(before)


@pytest.mark.parametrize(
    "text", ["the password expired", "https://host:8080/a/b@c", "token count: 12", "KeyError: 'id'"]
)
def test_ordinary_text_is_left_alone(text):
    assert Redactor().text(text) == text


def test_redaction_comes_before_the_cut_and_takes_the_users_patterns():
    preparer = Preparer(Scope(), Redactor([r"ACME-\d+"]))
    assert SECRET[:3] not in preparer.text("x" * 980 + f" mysql://u:{SECRET}@host")
    assert preparer.text("account ACME-123") == "account ***"
