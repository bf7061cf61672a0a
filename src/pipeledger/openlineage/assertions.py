"""Converts the data quality assertions on an OpenLineage event's datasets to check results."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pipeledger.common.fields import at, items, mapping, text
from pipeledger.model.events import CheckResult, CheckSeverity
from pipeledger.model.ids import DatasetId

#: The second is what the Great Expectations action sends.
ASSERTION_FACETS = ("dataQualityAssertions", "greatExpectations_assertions")
FACET_HOLDERS = ("facets", "inputFacets", "outputFacets")
_WARNINGS = ("warn", "warning", "info")
_VERDICTS = {"true": True, "false": False}


class _Assertion(NamedTuple):
    name: str
    column: str | None
    #: The name is the test's own, and not only its kind.
    is_named: bool
    passed: bool
    severity: CheckSeverity
    detail: str | None


def checks_of(datasets: Iterable[tuple[DatasetId, Any]]) -> tuple[CheckResult, ...]:
    """Return one result for each check of these (name, dataset) pairs. Of several under one name, the worst counts."""
    found = dict.fromkeys((name, one) for name, dataset in datasets for one in _assertions(dataset))
    columns: dict[tuple[DatasetId, str], set[str | None]] = {}
    for dataset, one in found:
        columns.setdefault((dataset, one.name), set()).add(one.column)
    alike: dict[tuple[DatasetId, str], list[_Assertion]] = {}
    for dataset, one in found:
        is_plain = one.column is None or (len(columns[dataset, one.name]) == 1 and _names_its_column(one))
        alike.setdefault((dataset, one.name if is_plain else f"{one.name}({one.column})"), []).append(one)
    worst = {key: min(group, key=lambda one: (one.passed, one.severity)) for key, group in alike.items()}
    return tuple(CheckResult(*key, one.passed, one.severity, one.detail) for key, one in worst.items())


def _assertions(dataset: Any) -> Iterator[_Assertion]:
    facets = (mapping(dataset, holder, name) for holder in FACET_HOLDERS for name in ASSERTION_FACETS)
    for one in (one for facet in facets for one in items(facet, "assertions")):
        own, kind = text(one, "name"), text(one, "assertion") or text(one, "expectationType")
        # With no verdict it has neither passed nor failed.
        passed = _VERDICTS.get((_scalar(one, "success") or "").lower())
        if (name := own or kind) and passed is not None:
            is_warning = (text(one, "severity") or "").strip().lower() in _WARNINGS
            column = text(one, "column")
            yield _Assertion(name, column, bool(own), passed, "warning" if is_warning else "error", _detail(one))


def _names_its_column(one: _Assertion) -> bool:
    """Tell whether the name has the column as a word, as dbt's not_null_orders_id has."""

    def words(name: str) -> str:
        return re.sub(r"[\W_]+", " ", f" {name} ".lower())

    return one.is_named and words(one.column or "") in words(one.name)


def _detail(assertion: Any) -> str | None:
    labels = {"column": "column", "expected": "expected", "actual": "found"}
    told = ", ".join(f"{label} {value}" for key, label in labels.items() if (value := _scalar(assertion, key)))
    return f"{told[0].upper()}{told[1:]}." if told else None


def _scalar(assertion: Any, key: str) -> str | None:
    value = at(assertion, key)
    return str(value).strip() if isinstance(value, str | int | float) else None
