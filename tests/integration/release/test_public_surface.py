"""What a release offers must stay. New things are added to the list by hand, so that each is deliberate."""

import dataclasses
import inspect
import subprocess
import sys
import typing
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest
import typer

from pipeledger.cli.app import build
from pipeledger.web.app import server_app
from pipeledger.web.tokens import TokenGuard

PINNED = Path(__file__).parents[2] / "fixtures" / "public_surface.txt"
CORE = ("", ".control", ".lakehouse", ".providers", ".testing", ".transport")
# Users are given these and never make them, so their fields are pinned and their constructors are not.
RETURNED = {
    "pipeledger": (
        "DatasetTrouble",
        "IncidentAlert",
        "IncidentDetail",
        "IncidentSummary",
        "IngestResult",
        "LineageColumn",
        "LineageDataset",
        "Node",
        "Rejection",
        "RepairPlan",
        "RepairStep",
        "Run",
        "SlaStatus",
        "TickResult",
        "TimelineEntry",
    ),
    "pipeledger.lakehouse": ("Difference", "RebuildResult"),
    "pipeledger.providers": ("Alias", "ColumnEdge", "DatasetId", "FailedCheck", "Failure", "Output"),
}


def signature(function):
    def spelled(one):
        star = {one.VAR_KEYWORD: "**", one.VAR_POSITIONAL: "*"}.get(one.kind, "")
        return star + one.name + ("" if one.default is one.empty else "=")

    return (
        f"({', '.join(spelled(one) for one in inspect.signature(function).parameters.values() if one.name[0] != '_')})"
    )


def python_names():
    for package in (*(f"pipeledger{one}" for one in CORE), "pipeledger_airflow", "pipeledger_dagster"):
        for name in (module := import_module(package)).__all__:
            value = getattr(module, name)
            yield f"{package}.{name}{signature(value) if inspect.isfunction(value) else ''}"
            is_returned = name in RETURNED.get(package, ())
            is_record = is_returned and dataclasses.is_dataclass(value)
            yield from (f"{package}.{name}.{one.name}" for one in (dataclasses.fields(value) if is_record else ()))
            for member, one in vars(value).items() if inspect.isclass(value) and not is_record else ():
                if inspect.isfunction(one) and (member[0] != "_" or (member == "__init__" and not is_returned)):
                    yield f"{package}.{name}.{member}{signature(one)}"


def commands(command, words="pipeledger"):
    yield " ".join([words, *sorted(name for one in command.params for name in one.opts if name[0] == "-")])
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, f"{words} {name}")


def routes():
    for path, methods in server_app(lambda: None, TokenGuard([])).openapi()["paths"].items():
        for method, about in methods.items():
            yield " ".join([method.upper(), path, *sorted(one["name"] for one in about.get("parameters", ()))])


@pytest.mark.skipif(
    not all(map(find_spec, ("airflow", "dagster"))), reason="The list covers both orchestrators' packages."
)
@pytest.mark.filterwarnings("ignore")
def test_functions_commands_and_routes_are_the_pinned_ones(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    # Importing Airflow would change this process's logging, for every later test.
    script = f"import runpy; print(*runpy.run_path({__file__!r})['python_names'](), sep='\\n')"
    printed = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    names = [line for line in printed.splitlines() if line.startswith("pipeledger")]
    offered = {*names, *commands(typer.main.get_command(build())), *routes()}
    assert offered == set(PINNED.read_text().splitlines())


def exported_classes():
    modules = [import_module(f"pipeledger{one}") for one in CORE]
    return {value for module in modules for name in module.__all__ if inspect.isclass(value := getattr(module, name))}


def classes_in(annotation):
    if inspect.isclass(annotation) and not typing.get_args(annotation):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from classes_in(argument)


def test_every_class_that_the_api_returns_is_exported():
    exported, annotations = exported_classes(), []
    for kind in exported:
        if dataclasses.is_dataclass(kind):
            annotations += [hint for name, hint in typing.get_type_hints(kind).items() if name[0] != "_"]
        else:
            methods = [one for name, one in vars(kind).items() if inspect.isfunction(one) and name[0] != "_"]
            annotations += [one.__annotations__.get("return") for one in methods]
    returned = {kind for one in annotations for kind in classes_in(one) if kind.__module__.startswith("pipeledger")}
    assert {"Run", "Node", "TickResult", "Rejection", "ColumnEdge"} <= {kind.__name__ for kind in returned}
    assert returned <= exported
