"""How a config entry's options reach the provider's constructor."""

from dataclasses import dataclass
from typing import Any

import pytest
from pydantic import BaseModel
from typing_extensions import TypedDict

from pipeledger import ConfigError
from pipeledger.config.reader import read_config
from pipeledger.providers import Capability, Descriptor, ObservabilityProvider
from pipeledger.providers.loading import hide_options, load


class Login(BaseModel):
    user: str = "nobody"


class Limits(TypedDict, total=False):
    rows: int


@dataclass
class Server:
    host: str
    login: Login
    limits: Limits
    labels: dict[str, str]


class Named(ObservabilityProvider):
    descriptor = Descriptor(Capability.LOGS)

    def __init__(self, topic: str, messageKey: int = 0, servers: dict[str, list[Server]] | None = None):
        self.given = topic, messageKey, servers


class Open(ObservabilityProvider):
    descriptor = Descriptor(Capability.LOGS)

    def __init__(self, **options: Any):
        self.given = options


@pytest.fixture
def entry(write_config):
    def read(kind, options, before=""):
        path = write_config(f"{before}\nProviders: [{{Type: '{__name__}:{kind}', NAME: mine, {options}}}]")
        return read_config(path, None).providers[0]

    return read


def test_keys_arrive_as_typed_at_any_depth_and_through_anchors(entry):
    options = "costCenter: A1, headers: {X-Api-Key: k}, routes: [{<<: *base, toTeam: {Équipe: Data}}]"
    assert load(entry("Open", options, "x-base: &base {maxRows: 5}")).provider.given == {
        "costCenter": "A1",
        "headers": {"X-Api-Key": "k"},
        "routes": [{"maxRows": "5", "toTeam": {"Équipe": "Data"}}],
    }


@pytest.mark.parametrize("options", ["topic: t, messageKey: 7", "Topic: t, messagekey: 7", "TOPIC: t, MESSAGEKEY: 7"])
def test_argument_is_named_in_any_letter_case(entry, options):
    assert load(entry("Named", options)).provider.given == ("t", 7, None)


def test_field_is_named_in_any_letter_case_and_a_free_key_stays(entry):
    server = "{Host: db, LOGIN: {User: etl}, Limits: {Rows: 5}, Labels: {Host: a}}"
    *_, servers = load(entry("Named", f"topic: t, Servers: {{Host: [{server}]}}")).provider.given
    assert servers == {"Host": [Server("db", Login(user="etl"), {"rows": 5}, {"Host": "a"})]}


def test_unknown_key_is_quoted_as_typed(entry):
    with pytest.raises(ConfigError, match=r'yaml:2: unknown key "messageKy".*messageKey'):
        load(entry("Named", "topic: t, messageKy: 7"))


@pytest.mark.parametrize("key", ["headers", "Headers", "custom_headers"])
def test_header_values_are_hidden_under_any_spelling(entry, key):
    assert "made-up" not in hide_options("refused made-up-value", entry("Open", f"{key}: {{X-Team: made-up-value}}"))
