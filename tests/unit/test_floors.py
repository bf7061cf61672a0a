import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[2]
#: Neither fits into the environment of the lowest versions, so each has its own.
TESTED_APART = ("airflow", "spark")


def bounds(lines, operator):
    requirements = [Requirement(line) for line in lines if not line.startswith(("#", "pipeledger["))]
    return {
        one.name: next((Version(bound.version) for bound in one.specifier if bound.operator == operator), "unbounded")
        for one in requirements
    }


def test_oldest_environment_pins_every_dependency_at_its_floor():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [lines for name, lines in project["optional-dependencies"].items() if name not in TESTED_APART]
    floors = bounds([line for lines in (project["dependencies"], *extras) for line in lines], ">=")
    assert bounds((ROOT / "constraints" / "oldest.txt").read_text().splitlines(), "==") == floors
