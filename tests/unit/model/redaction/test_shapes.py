"""Redaction, by example and by fuzzing."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeledger.model.preparation import Preparer, Scope
from pipeledger.model.redaction import Redactor

CHOSEN, GENERATED = "madeUp2024", "xK9madeUp7qZr4"
REDACTOR = Redactor()


def lines_of(name):
    lines = Path(__file__).with_name(name).read_text().splitlines()
    return [line.replace(r"\N", "\n") for line in lines if not line.startswith("#")]


TEMPLATES = [line.replace("<S>", CHOSEN).replace("<R>", GENERATED) for line in lines_of("secrets.txt")]
SHAPES = [template.replace("<W>", CHOSEN) for template in TEMPLATES]
ORDINARY = lines_of("ordinary.txt")
PIECES = st.sampled_from(sorted({text[at : at + 12] for text in SHAPES + ORDINARY for at in range(0, len(text), 4)}))
MIXTURES = st.lists(PIECES | st.sampled_from([*SHAPES, "***", " ", "\n", "'", '"', "\\"]), max_size=8).map("".join)


@pytest.mark.parametrize("redact", [REDACTOR.text, REDACTOR.identifier], ids=["text", "name"])
def test_every_shape_is_masked_and_no_ordinary_text(redact):
    assert [text for text in SHAPES if "madeUp" in redact(text)] == []
    assert [redact(text) for text in ORDINARY if redact(text) != text] == []


@pytest.mark.parametrize("wrap", ["Task failed: {} (try 2)".format, "Traceback:\n{}\nValueError: no".format])
def test_shapes_are_masked_inside_a_longer_message(wrap):
    whole_lines = "(try" not in wrap("")
    texts = [wrap(text) for text in SHAPES if whole_lines or "correct horse" not in text]
    assert [text for text in texts if "madeUp" in REDACTOR.text(text)] == []


@pytest.mark.parametrize("password", ["Wyoming", "Fishing!", "Password!", "Secret!", "Zebra!Tram42", "blue-otter-lamp"])
def test_password_that_reads_like_a_word_is_masked(password):
    texts = [template.replace("<W>", password) for template in TEMPLATES if "<W>" in template]
    assert [text for text in texts if password in REDACTOR.text(text)] == []


@pytest.mark.parametrize("password", ["spring", "password", "Table", "$ECRET_PW", "$(k3Lm9x", "{{ x9Qz", "/Otter53"])
@pytest.mark.parametrize("template", ["{'password': '%s'}", "client_secret='%s'", "loader --password '%s'"])
def test_quoted_password_is_taken_for_no_prose_or_placeholder(template, password):
    assert REDACTOR.text(template % password) == template % "***"


@pytest.mark.parametrize("key", ["routing_key", "subscription_key", "DATADOG_KEY", "https://h/v1?user_key"])
def test_hexadecimal_key_of_a_service_is_masked(key):
    assert REDACTOR.text(f"{key}=5d41402abc4b2a76b9719d911017c592") == f"{key}=***"


@pytest.mark.parametrize(
    ("text", "redacted"),
    [
        ("etl/hunter2@PRODDB", "etl/***@PRODDB"),
        (f"hooks/{GENERATED}", "hooks/***"),
        ("services/T0000AAAA/B0000BBBB/hunter2", "services/***"),
        ("mysqlsh etl:hunter2@db --sql", "mysqlsh etl:***@db --sql"),
        ("{{ env_var('DBT_PASSWORD', 'hunter2') }}", "{{ env_var('DBT_PASSWORD', '***') }}"),
        ("{'password': {'type': 'Plain', 'value': 'hunter2'}}", "{'password': {'type': 'Plain', 'value': '***'}}"),
        ("mysql -u etl -phunter2 shop", "mysql -u etl -p*** shop"),
        ("['curl', '-u', 'etl:hunter2', 'https://h']", "['curl', '-u', 'etl:***', 'https://h']"),
        ("sshpass -p hunter2 ssh -p 22 host", "sshpass -p *** ssh -p 22 host"),
        ("sqlplus etl/hunter2@db:1521/ORCL", "sqlplus etl/***@db:1521/ORCL"),
        ("UID%3Detl%3BPWD%3Dhunter2%3BAPP%3Dx", "UID%3Detl%3BPWD%3D***%3BAPP%3Dx"),
        ("connect(password=hunter2) failed", "connect(password=***) failed"),
        ('{"url":"http://h?token=hunter2","rows":1}', '{"url":"http://h?token=***","rows":1}'),
        (
            "CREDENTIALS=(AWS_KEY_ID='x' AWS_SECRET_KEY='y')",
            "CREDENTIALS=(AWS_KEY_ID='x' AWS_SECRET_KEY='***')",
        ),
    ],
)
def test_only_the_secret_is_masked(text, redacted):
    assert REDACTOR.text(text) == redacted


@settings(max_examples=150)
@given(MIXTURES)
def test_redacting_again_changes_nothing(text):
    redactor = Redactor([r"(?<=etl).{3}", r"\d*"])
    for redact in (REDACTOR.text, redactor.text, Preparer(Scope(), redactor).name):
        assert redact(once := redact(text)) == once
    preparer = Preparer(Scope(), REDACTOR)
    assert preparer.text(once := preparer.text(text, 40), 40) == once


def test_redaction_comes_before_the_cut_and_takes_the_users_patterns():
    preparer = Preparer(Scope(), Redactor([r"ACME-\d+", r"(?<=pin ).{4}"]))
    assert GENERATED[:3] not in preparer.text("x" * 980 + f" mysql://u:{GENERATED}@host")
    assert preparer.text("account ACME-123, pin 1234 refused") == "account ***, pin *** refused"
