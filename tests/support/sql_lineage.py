"""Writes the lineage of SQL in a short form."""

from pipeledger.model.datasets import dataset_label
from pipeledger.openlineage.sql import detail_from_sql

SCHEMAS = {"sale": ["id", "day", "net"], "shop": ["id", "town"], "pair": ["a", "b"]}


def read(sql, dialect, **options):
    options.setdefault("columns_of", lambda dataset: SCHEMAS.get(dataset.name.lower()))
    return detail_from_sql(sql, namespace="default", dialect=dialect, **options)


def tables(sql, dialect, **options):
    """`t<a,b` is a write of t from a and b, `-t` a drop, and `2 unparsed` the count."""
    detail = read(sql, dialect, **options)
    outputs = sorted(
        f"{dataset_label(one.dataset)}<{','.join(map(dataset_label, one.inputs))}"
        if one.kind == "write"
        else f"-{one.dataset.name}"
        for one in detail.outputs
    )
    return " ".join([*outputs, *(f"{count} unparsed" for _, count in detail.metrics)]).lower()


def columns(sql, dialect, **options):
    """`c<t.a` is a direct edge, and `c<?` an untraced one. Columns are in the order of their edges."""
    detail = read(sql, dialect, **options)
    assert not detail.metrics
    return " ".join(
        f"{edge.column}<{f'{edge.upstream.name}.{edge.upstream_column}' if edge.upstream else '?'}"
        for output in detail.outputs
        for edge in output.column_edges
        if edge.kind != "indirect"
    ).lower()
