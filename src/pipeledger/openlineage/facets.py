"""Converts an OpenLineage event's inputs and outputs, with their facets, to a Detail."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, get_args

from pipeledger.common.fields import at, choice, count, items, mapping, moment, text
from pipeledger.model.checks import failed_checks
from pipeledger.model.datasets import dataset_named
from pipeledger.model.details import combine
from pipeledger.model.events import ALL_COLUMNS, Alias, ColumnEdge, ColumnEdgeKind, Detail, Output, OutputKind
from pipeledger.model.ids import DatasetId
from pipeledger.openlineage.assertions import checks_of
from pipeledger.openlineage.emission import OWN_FACET

_MAX_FIELD_DEPTH = 20


def detail_from(inputs: Sequence[Any], outputs: Sequence[Any]) -> Detail:
    """Convert an event's datasets. Raise ValueError, naming the field, for one with no name."""
    read = [_required_name(one, f"inputs[{index}]") for index, one in enumerate(inputs)]
    written = [output_from(one, f"outputs[{index}]") for index, one in enumerate(outputs)]
    aliases = [alias for one in (*inputs, *outputs) for alias in aliases_of(one)]
    checks = checks_of(zip([*read, *(one.dataset for one in written)], [*inputs, *outputs], strict=True))
    judged = Detail(checks=checks, failed_checks=failed_checks(checks))
    changes = [_change(*pair, has_inputs=bool(read)) for pair in zip(outputs, written, strict=True)]
    read += [former for change in changes for former in change.inputs]
    # In a swap, one output's former name is another's new one.
    named = {one.dataset for one in written}
    changed = tuple(
        one for change in changes for one in change.outputs if one.dataset not in named.intersection(change.inputs)
    )
    return combine([Detail(tuple(read), changed, aliases=tuple(aliases)), judged])


def _change(dataset: Any, output: Output, *, has_inputs: bool) -> Detail:
    """Return what an output's lifecycle makes of it. As in SQL, a TRUNCATE or an ALTER alone refreshes nothing."""
    change = _lifecycle(dataset)
    if change in ("TRUNCATE", "ALTER") and not (has_inputs or output.rows or output.byte_count):
        return Detail()
    former = _name(mapping(_facets(dataset), "lifecycleStateChange", "previousIdentifier"))
    if change != "RENAME" or former is None or former == output.dataset:
        return Detail(outputs=(output,))
    return Detail((former,), (output, Output(former, kind="drop", inputs=())))


def _facets(dataset: Any) -> Mapping[str, Any]:
    return {**mapping(dataset, "facets"), **mapping(dataset, "outputFacets")}


def _lifecycle(dataset: Any) -> str:
    return (text(_facets(dataset), "lifecycleStateChange", "lifecycleStateChange") or "").upper()


def output_from(dataset: Any, field: str) -> Output:
    facets = _facets(dataset)
    statistics = mapping(facets, "outputStatistics") or mapping(facets, "stats")
    columns = tuple(_columns(items(mapping(facets, "schema"), "fields")))
    own = mapping(facets, OWN_FACET)
    return Output(
        _required_name(dataset, field),
        count(statistics, "rowCount"),
        count(statistics, "size"),
        columns or None,
        text(own, "partition"),
        choice(own, "kind", get_args(OutputKind)) or ("drop" if _lifecycle(dataset) == "DROP" else "write"),
        moment(own, "at"),
        moment(own, "periodEnd"),
        own.get("isCommitted") is True,
        tuple(filter(None, map(_name, items(own, "inputs")))) if "inputs" in own else None,
        updated_at=moment(own, "updatedAt"),
        column_edges=tuple(dict.fromkeys(_column_edges(mapping(facets, "columnLineage")))),
    )


def aliases_of(dataset: Any) -> Iterator[Alias]:
    own = _name(dataset)
    for link in items(mapping(dataset, "facets", "symlinks"), "identifiers"):
        # A table's LOCATION is often a folder that many tables share.
        kind = (text(link, "type") or "").upper()
        if own and (other := _name(link)) and other != own and kind != "LOCATION":
            yield Alias(own, other, is_catalog=kind == "TABLE")


def _name(dataset: Any) -> DatasetId | None:
    name = text(dataset, "name")
    return dataset_named(text(dataset, "namespace") or "", name) if name else None


def _required_name(dataset: Any, field: str) -> DatasetId:
    if (name := _name(dataset)) is None:
        raise ValueError(f"{field}.name is missing. A dataset needs a namespace and a name.")
    return name


def _columns(fields: Iterable[Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for field in fields:
        if name := text(field, "name"):
            yield prefix + name, text(field, "type") or ""
            if prefix.count(".") < _MAX_FIELD_DEPTH:
                yield from _columns(items(field, "fields"), f"{prefix}{name}.")


def _column_edges(facet: Mapping[str, Any]) -> Iterator[ColumnEdge]:
    for column, lineage in mapping(facet, "fields").items():
        for source in items(lineage, "inputFields"):
            yield from _edges(str(column), source, _kinds(source))
        if at(lineage, "untraced"):
            yield ColumnEdge(str(column), "untraced")
    for source in items(facet, "dataset"):
        yield from _edges(ALL_COLUMNS, source, ["indirect"])


def _kinds(source: Any) -> list[ColumnEdgeKind]:
    types = {(text(one, "type") or "").upper() for one in items(source, "transformations")}
    kinds: list[ColumnEdgeKind] = ["direct"] if types != {"INDIRECT"} else []
    return [*kinds, "indirect"] if "INDIRECT" in types else kinds


def _edges(column: str, source: Any, kinds: Iterable[ColumnEdgeKind]) -> Iterator[ColumnEdge]:
    if (dataset := _name(source)) and (field := text(source, "field")):
        yield from (ColumnEdge(column, kind, dataset, field) for kind in kinds)
