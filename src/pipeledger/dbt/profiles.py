"""Finds the server that a project runs on. The artifacts do not name it, so this reads profiles.yml.

Only the keys that make up a namespace are rendered, and never a login.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pipeledger.common.fields import mapping, text
from pipeledger.model.datasets import dataset_named, parse_dataset
from pipeledger.model.errors import ConfigError
from pipeledger.model.ids import DEFAULT

_QUOTED = r"""(?:'([^']*)'|"([^"]*)")"""
_ENV_VAR = re.compile(
    rf"\{{\{{-?\s*env_var\(\s*{_QUOTED}\s*(?:,\s*(?:default\s*=\s*)?(?:{_QUOTED}|(\d+))\s*)?\)"
    r"(?:\s*\|\s*(?:int|string|trim|as_number|as_text|as_native))*\s*-?\}\}"
)
_SCHEMES = {"sqlserver": "mssql", "synapse": "mssql", "fabric": "fabric-warehouse", "mariadb": "mysql"}
_SCHEMES |= {"alloydb": "postgres", "greenplum": "postgres", "timescaledb": "postgres"}
_HOST_KEYS = ("host", "server", "hostname", "software_host")
_DATABASE_KEYS = ("dbname", "database", "project", "catalog")


@dataclass(frozen=True)
class Warehouse:
    #: As OpenLineage names it.
    namespace: str = DEFAULT
    #: The target's database and schema, which tell two deployments of a project on one server apart.
    place: str = ""
    #: The target's name, if a command could mean another.
    target: str | None = None


class _UnknownError(Exception):
    """A value needs a variable that is not set, or more of Jinja than `env_var`."""


def find_warehouse(
    manifest: Mapping[str, Any], arguments: Mapping[str, Any], folders: list[Path], variables: Mapping[str, str]
) -> Warehouse:
    """Return the warehouse of an invocation with these `arguments`. `folders` may be the project's."""
    adapter, project_name = text(manifest, "metadata", "adapter_type"), text(manifest, "metadata", "project_name")
    if named := text(arguments, "project_dir"):
        folders = [Path(named), *folders]
    projects = (_yaml(folder / "dbt_project.yml") for folder in folders)
    project = next((one for one in projects if text(one, "name") == project_name), None)
    with suppress(_UnknownError):
        profile_name = text(arguments, "profile") or variables.get("DBT_PROFILE") or text(project, "profile")
        profile_name = _rendered(profile_name or project_name or "", variables)
        profiles = (mapping(_yaml(path), profile_name) for path in _profile_files(arguments, folders, variables))
        profile = next(filter(None, profiles), {})
        outputs = {
            name: partial(_value, mapping(profile, "outputs", name), variables) for name in mapping(profile, "outputs")
        }
        # An invocation's own arguments have its target, however that was set, unless it is the default.
        target = text(arguments, "target") or (None if "which" in arguments else variables.get("DBT_TARGET"))
        if not (target or arguments):
            # Only run_results.json has the arguments. Without it, the models' database may show the target.
            target = _target_of(manifest, outputs)
        target = target or _rendered(text(profile, "target") or "default", variables)
        value = outputs.get(target)
        if adapter and value and value("type") == adapter and (namespace := _namespace(adapter, value)):
            return Warehouse(
                dataset_named(namespace, "").namespace, _place(value), target if outputs.keys() - {target} else None
            )
    return Warehouse("bigquery" if adapter == "bigquery" else DEFAULT, target=text(arguments, "target"))


def _value(output: Mapping[str, Any], variables: Mapping[str, str], *keys: str) -> str:
    return next((_rendered(str(output[key]), variables) for key in keys if output.get(key) is not None), "")


def _target_of(manifest: Mapping[str, Any], outputs: Mapping[str, Callable[..., str]]) -> str | None:
    places = {
        f"{text(node, 'database')}.{text(node, 'schema')}".lower() for node in mapping(manifest, "nodes").values()
    }
    own = {name: place for name, value in outputs.items() if (place := _place(value).lower())}
    # A custom schema is by default the target's own with a suffix.
    fitting = [name for name, place in own.items() if any(f"{one}_".startswith(f"{place}_") for one in places)]
    return fitting[0] if len(fitting) == 1 else None


def server_named(address: str) -> str:
    """Return the namespace of an address that a user typed, without any login or database."""
    if "://" in address and not address.startswith("duckdb:"):
        return parse_dataset(address).namespace
    if address in (DEFAULT, "bigquery") or address.startswith(("arn:", "duckdb:")):
        return address
    raise ConfigError("The namespace needs a scheme. Write it like postgres://db.example.com:5432.")


def _profile_files(arguments: Mapping[str, Any], folders: list[Path], variables: Mapping[str, str]) -> Iterator[Path]:
    for named in filter(None, (text(arguments, "profiles_dir"), variables.get("DBT_PROFILES_DIR"))):
        yield from (folder / named / "profiles.yml" for folder in folders)
    yield from (folder / "profiles.yml" for folder in folders)
    if home := variables.get("HOME") or variables.get("USERPROFILE"):
        yield Path(home, ".dbt", "profiles.yml")


def target_folder(project: Path, variables: Mapping[str, str]) -> Path:
    named = variables.get("DBT_TARGET_PATH") or text(_yaml(project / "dbt_project.yml"), "target-path") or "target"
    try:
        return project / _rendered(named, variables)
    except _UnknownError:
        return project / "target"


def _namespace(adapter: str, value: Callable[..., str]) -> str | None:
    if adapter == "bigquery":
        return adapter
    if adapter == "snowflake":
        return (account := value("account")) and f"snowflake://{_snowflake_account(account)}"
    if adapter == "athena":
        return (region := value("region_name")) and f"awsathena://athena.{region}.amazonaws.com"
    if adapter == "glue":
        account = value("account_id") or [*value("role_arn").split(":")[4:5], ""][0]
        return account and f"arn:aws:glue:{value('region')}:{account}"
    if adapter == "duckdb":
        # A MotherDuck path can end with a token.
        return f"duckdb://{value('path').partition('?')[0] or ':memory:'}"
    host, port = value(*_HOST_KEYS).removeprefix("https://").rstrip("/"), value("port")
    if adapter == "spark" and not port:
        port = "10001" if value("method") == "thrift" else "443"
    return host and f"{_SCHEMES.get(adapter, adapter)}://{host}{f':{port}' if port and adapter != 'databricks' else ''}"


def _snowflake_account(account: str) -> str:
    """Spell an account as OpenLineage does: by its organisation, or as a locator with its region and cloud."""
    name, *where = account.split(".")
    return name if "-" in name else ".".join([name, *where, *["us-west-1", "aws"][len(where) :]])


def _place(value: Callable[..., str]) -> str:
    try:
        return f"{value(*_DATABASE_KEYS)}.{value('schema', 'dataset')}"
    except _UnknownError:
        return ""


def _rendered(template: str, variables: Mapping[str, str]) -> str:
    def substitute(found: re.Match[str]) -> str:
        name, *defaults = (group for group in found.groups() if group is not None)
        # dbt keeps these out of its own logs and artifacts.
        if name.startswith("DBT_ENV_SECRET") or not (name in variables or defaults):
            raise _UnknownError
        return variables[name] if name in variables else defaults[0]

    if re.search(r"\{[{%]", rendered := _ENV_VAR.sub(substitute, template)):
        raise _UnknownError
    return rendered.strip()


def _yaml(path: Path) -> Any:
    """Return a file's content, or None. An error is dropped, since it would quote a line that may hold a password."""
    try:
        raw = path.read_bytes()
    except (OSError, ValueError):
        return None
    import yaml  # slow to import, and most tasks have no such file

    try:
        return yaml.safe_load(raw)
    except (yaml.YAMLError, ValueError, RecursionError):
        return None
