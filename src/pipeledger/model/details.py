"""Merges the details from several reports of one attempt."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

from pipeledger.model.checks import latest_results
from pipeledger.model.events import Detail, Output
from pipeledger.model.former_names import digest_of, is_masked
from pipeledger.model.redaction import MASK

_MEASURES = ("rows", "byte_count", "columns", "at", "period_end", "updated_at", "duration_ms")


def combine(details: Iterable[Detail]) -> Detail:
    """Merge details. Where two have the same metric or check, or the same field of an output, the later wins.

    A dataset that is dropped and then written again counts as written, and the other way round as dropped.
    """
    present = [detail for detail in details if detail]
    if not present:
        return Detail()
    writes: dict[tuple[Hashable, str], list[tuple[Output, Detail]]] = {}
    masked = {_digests(output) for detail in present for output in detail.outputs if _is_masked(output)}
    for detail in present:
        for output in detail.outputs:
            # Reports from before and after an upgrade may differ in how much of a name is masked.
            target = (
                digests if masked and (digests := _digests(output)) in masked else (output.dataset, output.partition)
            )
            if undone := {"write": "drop", "drop": "write"}.get(output.kind):
                writes.pop((target, undone), None)
            writes.setdefault((target, output.kind), []).append((output, detail))
    logs = {line for detail in present for line in detail.logs}
    return Detail(
        tuple(sorted({dataset for detail in present for dataset in detail.inputs})),
        tuple(map(_merged_output, writes.values())),
        tuple(sorted(dict(pair for detail in present for pair in detail.metrics).items())),
        tuple({alias: None for detail in present for alias in detail.aliases}),
        tuple({check.name: check for detail in present for check in detail.failed_checks}.values()),
        tuple({name: None for detail in present for name in detail.waits_for}),
        tuple({name: None for detail in present for name in detail.triggers}),
        tuple(sorted(logs, key=lambda line: (line.at, line.number, repr(line)))),
        latest_results(result for detail in present for result in detail.checks),
        tuple(sorted({invocation for detail in present for invocation in detail.dbt_invocations})),
        tuple({(one.dataset, one.partition): one for detail in present for one in detail.failed_outputs}.values()),
    )


def _is_masked(output: Output) -> bool:
    return is_masked(output.dataset) or MASK in (output.partition or "")


def _digests(output: Output) -> tuple[str | None, ...]:
    return tuple(name and digest_of(name) for name in (output.dataset.namespace, output.dataset.name, output.partition))


def _merged_output(reports: list[tuple[Output, Detail]]) -> Output:
    if len(reports) == 1:
        return reports[0][0]
    outputs = [output for output, _ in reports]
    known = {name: value for one in outputs for name in _MEASURES if (value := getattr(one, name)) is not None}
    sources = [detail.inputs if output.inputs is None else output.inputs for output, detail in reports]
    is_precise = any(output.inputs is not None for output in outputs)
    return replace(
        outputs[0],
        **known,
        is_committed=any(output.is_committed for output in outputs),
        inputs=tuple(sorted({dataset for source in sources for dataset in source})) if is_precise else None,
        column_edges=tuple({edge: None for output in outputs for edge in output.column_edges}),
    )
