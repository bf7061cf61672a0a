"""Turns a config file into checked settings. Slow to import, so hooks read the snapshot instead."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import ValidationError

from pipeledger.config import schema
from pipeledger.config.conversion import calendars_in, config_file, rule_of
from pipeledger.config.deadlines import deadline_findings
from pipeledger.config.document import Value, read_document
from pipeledger.config.files import included_files
from pipeledger.config.providers import providers_in
from pipeledger.config.settings import ConfigFile, Token
from pipeledger.config.urls import normalize_store_url
from pipeledger.config.variables import expand, variables_in
from pipeledger.model.declarations import NONE, WEEKDAYS, Calendar
from pipeledger.model.errors import ConfigError, did_you_mean
from pipeledger.model.redaction import Redactor
from pipeledger.model.times import utc_now

_MAX_PROBLEMS = 20
_EXPECTED = {
    "string_type": "must be a single value, not a list or a mapping.",
    "string_too_short": "is empty. Give it a value, or remove it.",
    "too_short": "is empty. Give it a value, or remove it.",
    "model_type": "must hold keys and values, each on an indented line of its own.",
    "dict_type": "must hold keys and values, each on an indented line of its own.",
    "bool_parsing": "must be true or false.",
    "bool_type": "must be true or false.",
    "string_too_long": "is longer than {max_length} characters.",
    "missing": "is missing from this entry. Add it.",
    "int_parsing": "must be a whole number, written with digits alone.",
    "greater_than_equal": "must be at least {ge}.",
    "less_than_equal": "must be at most {le}.",
    "value_error": "{error}",
}


def read_config(path: Path, env: str | None) -> ConfigFile:
    """Read and validate a config file. Raise ConfigError with one line for each problem."""
    parser = _Parser(path)
    document = parser.with_includes(_with_environment(_read_whole(path), env))
    if root := parser.validated(document):
        parser.check(root, document)
    providers = providers_in(document, parser.problems)
    parser.raise_problems()
    assert root is not None
    return config_file(root, providers, parser.variables, parser.warnings)


def read_tokens(path: Path, env: str | None) -> tuple[Token, ...]:
    """Read `server.tokens` alone, so that a mistake elsewhere neither locks a client out nor keeps one in."""
    parser, document = _Parser(path), _with_environment(_read_whole(path), env)
    server = document.mapping.get("server", Value({}, document.place))
    tokens = replace(server, content={key: value for key, value in server.mapping.items() if key == "tokens"})
    root = parser.validated(replace(document, content={"server": tokens}))
    parser.raise_problems()
    assert root is not None
    return config_file(root, (), parser.variables, parser.warnings).tokens


def environments_in(path: Path) -> list[str]:
    environments = read_document(path).mapping.get("environments")
    return list(environments.mapping) if environments else []


def _read_whole(path: Path) -> Value:
    if path.is_file() and not path.stat().st_size:
        # An editor or a failed export leaves such a file, and applying it would end every SLA.
        raise ConfigError(f"{path}: the file is empty. Delete it, or write {{}} in it to declare nothing.")
    return read_document(path)


def _with_environment(document: Value, env: str | None) -> Value:
    settings = dict(document.mapping)
    environments = settings.pop("environments", Value(None, document.place))
    if environments.content is not None and not isinstance(environments.content, dict):
        raise ConfigError(f"{environments.place}: environments {_EXPECTED['model_type']}")
    document = replace(document, content=settings)
    if env is None:
        return document
    overlay = environments.mapping.get(env.lower())
    if overlay is None and environments.mapping and env != _environment_named_by(document):
        hint = did_you_mean(env, environments.mapping) or f" It has: {', '.join(environments.mapping)}."
        raise ConfigError(f'{environments.place}: there is no environment "{env}".{hint}')
    named = Value({"system": Value({"environment": Value(env, document.place)}, document.place)}, document.place)
    document = document.merged_with(named)
    return document if overlay is None or overlay.content is None else document.merged_with(overlay)


def _environment_named_by(document: Value) -> object:
    system = document.mapping.get("system")
    environment = system.mapping.get("environment") if system else None
    return environment.content if environment else None


class _Parser:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.problems: list[str] = []
        self.warnings: list[str] = []
        self.variables: set[str] = set()

    def validated(self, document: Value) -> schema.Root | None:
        content = self.plain(document, schema.Root)
        try:
            return schema.Root.model_validate(content)
        except ValidationError as error:
            self.problems.extend(_explain(problem, document) for problem in error.errors())
            return None

    def raise_problems(self) -> None:
        if self.problems:
            raise ConfigError(Redactor().name("\n".join(self.problems[:_MAX_PROBLEMS])))

    def with_includes(self, document: Value) -> Value:
        """Append the lists of included files to the main file's."""
        include = document.mapping.get("include", Value(None, document.place))
        patterns = [self._expand(str(item.content), item.place) for item in include.items if item.content]
        for pattern in patterns:
            if not included_files(self.path, [pattern]):
                report = self.warnings if set(pattern) & set("*?[") else self.problems
                report.append(f'{include.place}: include "{pattern}" matches no file. Check the path.')
        for path in included_files(self.path, patterns):
            document = self._append(document, read_document(path), ("pipelines", "datasets", "alerts"))
        return document

    def _append(self, main: Value, included: Value, allowed: tuple[str, ...]) -> Value:
        merged = dict(main.mapping)
        for key, value in included.mapping.items():
            present = merged.get(key, Value(None, value.place))
            if key.startswith("x-"):
                continue
            if key not in allowed:
                self.problems.append(f'{value.place}: "{key}" belongs in the main file, not an included one.')
            elif key == "alerts":
                merged[key] = self._append(present, value, ("routes",))
            else:
                merged[key] = replace(present, content=present.items + value.items)
        return replace(main, content=merged)

    def plain(self, value: Value, section: type[schema.Section] | None, is_deferred: bool = False) -> Any:
        """Return plain data for pydantic, without the keys that are unknown, ignored or left empty."""
        if isinstance(value.content, list):
            return [self.plain(item, section, is_deferred) for item in value.content]
        if isinstance(value.content, str) and not is_deferred:
            return self._expand(value.content, value.place)
        if not isinstance(value.content, dict) or section is None:
            return value.content
        known = {field.alias or name: field.annotation for name, field in section.model_fields.items()}
        content = {}
        for key, child in value.content.items():
            if section is schema.Pipeline and key == "nodes" and (nodes := _own_nodes(child)):
                content[key] = self.plain(nodes, schema.Node)
            elif section is schema.Partitions and key == "by" and child.mapping:
                # These names are matched with partitions' keys, so they keep their case.
                content[key] = {one.key: self.plain(one, None) for one in child.mapping.values()}
            elif key in known and key not in section.ignored:
                inner = next(_sections(known[key]), None)
                if get_origin(known[key]) is dict and isinstance(child.content, dict):
                    content[key] = self._named_sections(child, inner)
                elif child.content is not None:
                    content[key] = self.plain(child, inner, key in section.deferred)
            elif key in section.ignored:
                self.warnings.append(f'{child.place}: "{key}" {section.ignored[key]}, and is ignored.')
            elif not key.startswith("x-"):  # x- keys are there to hold YAML anchors
                spellings = [*known, *section.ignored, *(["environments"] if section is schema.Root else [])]
                hint = did_you_mean(key, spellings) or f" The keys here are: {', '.join(known)}."
                self.problems.append(f'{child.place}: unknown key "{key[:80]}".{hint}')
        return content

    def _named_sections(self, value: Value, section: type[schema.Section] | None) -> dict[str, Any]:
        sections = {}
        for name, child in value.mapping.items():
            if section is schema.Connection and child.mapping and not child.mapping.keys() & {"url", "conn_id"}:
                self.warnings.append(f'{child.place}: connection "{name}" has no url, and is ignored.')
            else:
                sections[name] = {} if child.content is None else self.plain(child, section)
        return sections

    def check(self, root: schema.Root, document: Value) -> None:
        self._check_entries("pipelines", root.pipelines, root, document)
        self._check_entries("datasets", root.datasets, root, document)
        self._check_routes(root, document)
        if root.system.url and not variables_in(root.system.url):
            try:
                normalize_store_url(root.system.url, self.path.parent)
            except ConfigError as error:
                self.problems.append(f"{document.place_of(('system', 'url'))}: {error}")

    def _check_entries(
        self, key: str, entries: Sequence[schema.Pipeline | schema.Dataset], root: schema.Root, document: Value
    ) -> None:
        places: dict[str, str] = {}
        calendars, now, rules = calendars_in(root), utc_now(), [rule_of(entry, root) for entry in entries]
        patterns = [rule for rule in rules if rule.name is None]
        for index, (entry, rule) in enumerate(zip(entries, rules, strict=True)):
            place = document.place_of((key, index))
            names = [entry.name, *getattr(entry, "aliases", ())]
            for name in dict.fromkeys(filter(None, names)):
                if name in places:
                    self.problems.append(f'{place}: "{name}" is already declared at {places[name]}. Keep one.')
                places.setdefault(name, place)
            if entry.calendar not in (None, NONE, *root.calendars):
                where = document.place_of((key, index, "calendar"))
                self._unknown(where, "calendar", entry.calendar, root.calendars)
            else:
                errors, warnings = deadline_findings(rule, patterns, calendars, now)
                self.problems += [f"{place}: {error}" for error in errors]
                self.warnings += [f"{place}: {warning}" for warning in warnings]
            if (partitions := entry.partitions) and partitions.by and partitions.within and not partitions.every:
                where = document.place_of((key, index, "partitions", "within"))
                self.warnings.append(f'{where}: with no "every", no partition falls due, so "within" is ignored.')
            if entry.probe and entry.probe.connection not in (None, *root.connections):
                where = document.place_of((key, index, "probe", "connection"))
                self._unknown(where, "connection", entry.probe.connection, root.connections)

    def _check_routes(self, root: schema.Root, document: Value) -> None:
        calendars: dict[str | None, Calendar] = {one.name: one for one in calendars_in(root)}
        for index, route in enumerate(root.alerts.routes):
            where, calendar = document.place_of(("alerts", "routes", index, "calendar")), calendars.get(route.calendar)
            days = [WEEKDAYS[day] for day in calendar.days] if calendar else WEEKDAYS
            if route.calendar and not calendar:
                self._unknown(where, "calendar", route.calendar, root.calendars)
            elif any(" " in one and not any(day in one for day in days) for one in route.hours):
                self.problems.append(
                    f"{where}: some of this route's hours fall only on this calendar's days off, and never come."
                )

    def _unknown(self, place: str, noun: str, name: str | None, known: Iterable[str]) -> None:
        hint = did_you_mean(name or "", known) or f' Add it under "{noun}s:".'
        self.problems.append(f'{place}: there is no {noun} "{name}".{hint}')

    def _expand(self, text: str, place: str) -> str:
        self.variables.update(variables_in(text))
        return expand(text, f"{place}: this value")


def _own_nodes(nodes: Value) -> Value | None:
    """Return a pipeline's `nodes` as a list, given that or a mapping by name. Odibi's have none of our keys."""
    ours = {field.alias or name for name, field in schema.Node.model_fields.items()}
    if nodes.mapping and not nodes.mapping.keys() & ours:
        named = (
            replace(one, content={"node": Value(one.key, one.place), **one.mapping}) if one.mapping else one
            for one in nodes.mapping.values()
        )
        nodes = replace(nodes, content=list(named))
    is_odibi = all("name" in one.mapping and not one.mapping.keys() & ours for one in nodes.items)
    return None if is_odibi else nodes


def _sections(annotation: Any) -> Iterator[type[schema.Section]]:
    if isinstance(annotation, type) and not get_args(annotation) and issubclass(annotation, schema.Section):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections(argument)


def _explain(problem: Any, document: Value) -> str:
    key = next((step for step in reversed(problem["loc"]) if isinstance(step, str)), "the file")
    template = _EXPECTED.get(problem["type"])
    text = template.format(**problem.get("ctx", {})) if template else f"is wrong: {problem['msg']}."
    return f"{document.place_of(problem['loc'])}: {key} {text}"
