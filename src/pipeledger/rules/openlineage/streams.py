"""When a streaming job's events show that data reached its outputs.

Counts may be totals since the start, or those of one interval, and few producers say which. Either way, one that
is above zero and differs from the one before shows progress.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from pipeledger.model.events import Detail, LineageReported, Output
from pipeledger.model.ids import DatasetId

# How many of an output's latest counts are kept to be compared.
_RECENT = 8


class Beat(NamedTuple):
    """What one event says of one output."""

    report: LineageReported
    #: None stands for all of the job's outputs.
    dataset: DatasetId | None
    #: Rows, or else bytes, or else completed checkpoints.
    amount: int | None


def with_progress(detail: Detail, reports: Sequence[LineageReported], *, needs_counts: bool) -> Detail:
    """Commit each output as of its last progress. Its counts cover no fixed span, so they are left out."""
    moved_at = {beat.dataset: beat.report.at for beat in _moves(reports, needs_counts)}

    def progressed(output: Output) -> Output:
        at = max(filter(None, (moved_at.get(output.dataset), moved_at.get(None))), default=None)
        if at is None or output.kind != "write":
            return output
        return replace(output, rows=None, byte_count=None, at=at, is_committed=True)

    return replace(detail, outputs=tuple(map(progressed, detail.outputs)))


def telling_counts(reports: Sequence[LineageReported]) -> set[LineageReported]:
    """Return the events whose counts `with_progress` needs. No event that is left out can be needed later."""
    kept = set()
    for beats in _counted(reports):
        of_stream = [beat for beat in beats if beat.report.job_type == "stream"]
        kept |= {beat.report for beat in (_highest(beats), beats[-1], *of_stream[-_RECENT:])}
    return kept


def new_progress(
    kept: Sequence[LineageReported], new: Sequence[LineageReported]
) -> Iterator[tuple[DatasetId, datetime]]:
    """Yield all the progress that new events of one run show. A late count shows none: those around it are gone."""
    if not any(report.job_type == "stream" for report in (*kept, *new)):
        return
    reports = sorted(dict.fromkeys([*kept, *new]), key=lambda report: report.at)
    moves = [beat for beat in _beats(new) if beat.amount is None]
    for beats in _counted(reports):
        last_kept = max((number for number, beat in enumerate(beats) if beat.report in kept), default=0)
        moves += [beats[0], *_changes(beats[last_kept:])]
    outputs = {one.dataset for report in reports for one in report.detail.outputs if one.kind == "write"}
    for beat in moves:
        yield from ((dataset, beat.report.at) for dataset in outputs if beat.dataset in (None, dataset))


def _moves(reports: Sequence[LineageReported], needs_counts: bool) -> list[Beat]:
    moves = [] if needs_counts else [beat for beat in _beats(reports) if beat.amount is None]
    for beats in _counted(reports):
        moves += [_highest(beats), *_changes(beats[-_RECENT:])]
    return sorted(moves, key=lambda beat: beat.report.at)


def _changes(beats: Sequence[Beat]) -> Iterator[Beat]:
    return (beat for before, beat in pairwise(beats) if beat.amount != before.amount)


def _highest(beats: Sequence[Beat]) -> Beat:
    """Return the first beat with the highest count, which is where a total stopped rising."""
    return max(beats, key=lambda beat: beat.amount or 0)


def _counted(reports: Sequence[LineageReported]) -> list[list[Beat]]:
    by_output = defaultdict(list)
    for beat in _beats(reports):
        if beat.amount:
            by_output[beat.dataset].append(beat)
    return list(by_output.values())


def _beats(reports: Sequence[LineageReported]) -> Iterator[Beat]:
    for report in reports:
        if report.state not in ("RUNNING", "COMPLETE"):
            continue
        for output in report.detail.outputs:
            amounts = output.rows, output.byte_count, report.checkpoints
            yield Beat(report, output.dataset, next((one for one in amounts if one is not None), None))
        if not report.detail.outputs:
            yield Beat(report, None, report.checkpoints)
