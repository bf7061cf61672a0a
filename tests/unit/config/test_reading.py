import subprocess
import sys

import pytest

from pipeledger import ConfigError
from pipeledger.config.loading import load_settings
from pipeledger.config.reader import read_config
from pipeledger.config.settings import Options
from tests.support.cli import cli

CLEAN = "project: café\npipelines:\n  - pipeline: '007'\n    freshness_sla: 6h\n    business_criticality: High\n"


@pytest.mark.parametrize(
    "content",
    [
        ("\ufeff" + CLEAN.replace("\n", "\r\n")).encode(),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("freshness_sla", "Freshness_SLA").replace("High", "HIGH").replace("'", "").encode(),
        CLEAN.replace(": 6h", ":\u00a0\u201c6h\u201d").encode(),
    ],
)
def test_file_as_people_save_it_equals_the_clean_one(write_config, content):
    path = write_config(CLEAN)
    clean = read_config(path, None)
    path.write_bytes(content)
    assert read_config(path, None) == clean
    assert clean.declared.pipelines[0].name == "007"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pipelines:\n  - pipeline: a\n    freshness_sla: 6", ':3: freshness_sla "6" has no unit. Write 6h, 6m or 6d.'),
        (
            "pipelines:\n  - pipeline: a\n    freshnes_sla: 6h",
            ':3: unknown key "freshnes_sla". Did you mean "freshness_sla"?',
        ),
        ("pipelines:\n  - {pipeline: a}\n  - {pipeline: a}", ':3: "a" is already declared at'),
        ("pipelines:\n  - {pipeline: a, due_by: '61 9 * * *'}", ":2: due_by"),
        ("pipelines:\n  - {pipeline: a, calendar: offce}\ncalendars: {office: {}}", 'Did you mean "office"?'),
        ("calendars:\n  c: {closed: [12/24/2026]}", "with the year first"),
        ("system:\n\turl: x", ":2: not valid YAML"),
        (
            "a: &a [1, 1, 1, 1, 1, 1, 1, 1]\n"
            + "".join(f"{b}: &{b} [{f'*{a}, ' * 8}]\n" for a, b in zip("abcdefgh", "bcdefghi", strict=True)),
            "what YAML aliases repeat",
        ),
        ("#" * (10 * 1024 * 1024 + 1), "limit of 10 MiB"),
        ("pipelines:\n  - {pipeline: a, max_duration: 30}", ':2: max_duration "30" has no unit'),
        ("pipelines:\n  - {pipeline: a, nodes: [{node: x}, {node: x}]}", 'has "x" more than once'),
        ("pipelines:\n  - {pipeline: a, nodes: {x: {max_duraton: 1h}}}", 'Did you mean "max_duration"?'),
        ("connections: {w: {url: 'sqlite://', conn_id: w}}", "and not both"),
    ],
    ids=range(13),
)
def test_bad_config_names_the_line_and_the_fix(write_config, text, message):
    write_config(text)
    result = cli("config", "check")
    assert (result.code, message in result.words) == (2, True)


def test_flag_beats_environment_beats_file(write_config, monkeypatch, home):
    write_config("system: {url: 'sqlite:///file.db'}\nenvironments: {staging: {system: {url: 'sqlite:///staging.db'}}}")
    assert load_settings(Options()).url == f"sqlite:///{home}/file.db"
    assert load_settings(Options(env="staging")).url == f"sqlite:///{home}/staging.db"
    monkeypatch.setenv("PIPELEDGER_URL", "sqlite:////environment.db")
    assert load_settings(Options()).url == "sqlite:////environment.db"
    assert load_settings(Options("sqlite:////flag.db")).url == "sqlite:////flag.db"


def test_worker_needs_no_alert_secret_and_the_snapshot_holds_none(write_config, home):
    write_config("alerts: {routes: [{to: ['${UNSET_SLACK}', 'https://hooks.example.com/made-up-token']}]}")
    first, again = load_settings(Options()), load_settings(Options())
    assert (first.problem, again.file.routes) == (None, first.file.routes)
    assert "made-up-token" not in next((home / "cache").iterdir()).read_text()


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_broken_file_falls_back_on_the_snapshot_with_its_secret_url(write_config, encoding):
    text = "alerts: {routes: [{to: 'https://hooks.example.com/café'}]}\n"
    path = write_config("{}")
    path.write_bytes(text.encode(encoding))
    load_settings(Options())
    path.write_bytes(f"{text}[".encode(encoding))
    settings = load_settings(Options())
    assert "not valid YAML" in settings.problem
    assert settings.file.routes[0].to == ("https://hooks.example.com/café",)


def test_current_snapshot_is_read_without_any_parser(write_config):
    write_config("project: café\ncalendars: {c: {closed: 2026/12/24}}\nalerts: {heartbeat_url: 'https://example.com'}")
    assert load_settings(Options()).file.declared.calendars[0].closed == ("2026-12-24",)
    program = "import sys, pipeledger.config.loading as m; print(m.load_settings(m.Options()).problem, *sys.modules)"
    words = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert words[0] == "None"
    assert not {"charset_normalizer", "pendulum", "pydantic", "yaml"} & set(words)


def test_includes_add_entries_and_name_their_own_lines(write_config, home):
    path = write_config("include: ['teams/*.yaml']\npipelines: [{pipeline: a}]")
    (home / "teams").mkdir()
    (home / "teams" / "x.yaml").write_text("pipelines: [{pipeline: b}]")
    assert [rule.name for rule in read_config(path, None).declared.pipelines] == ["a", "b"]
    (home / "teams" / "y.yaml").write_text("\npipelines: [{pipelin: c}]")
    with pytest.raises(ConfigError, match=r"y.yaml:2: unknown key"):
        read_config(path, None)


def test_odibis_own_keys_are_ignored_with_a_warning(write_config):
    write_config("engine: spark\nconnections: {lake: {type: local}}\nsystem: {connection: lake, path: _system}")
    result = cli("config", "check")
    assert (result.code, result.words.count("is ignored")) == (0, 4)


def test_nodes_by_name_equal_a_list_of_them(write_config):
    forms = "{load: {max_duration: AUTO, due_by: '4:00'}}", "[{node: load, max_duration: auto, due_by: 0 4 * * *}]"
    by_name, listed = (read_config(write_config(f"pipelines: [{{pipeline: a, nodes: {one}}}]"), None) for one in forms)
    assert by_name == listed
    assert listed.declared.pipelines[0].declaration.node_max_duration == (("load", "auto"),)


def test_accent_that_was_saved_apart_is_joined_to_its_letter(write_config):
    assert read_config(write_config("project: cafe\u0301"), None).project == "caf\u00e9"


def test_empty_file_is_refused_so_that_it_ends_no_sla(write_config):
    with pytest.raises(ConfigError, match="the file is empty"):
        read_config(write_config(""), None)
