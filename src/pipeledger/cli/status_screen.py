"""Lays out `pipeledger status`. Every list shrinks until the whole fits a screen, and says what it leaves out."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, cached_property, partial
from itertools import starmap

from pipeledger.cli import output, troubles
from pipeledger.cli.incidents import heading, owners_in_words
from pipeledger.cli.output import Column
from pipeledger.model.formatting import ago, counted, percent
from pipeledger.reports.concerns import Concern
from pipeledger.reports.incident_list import IncidentRow, OpenIncidents
from pipeledger.reports.pipelines import STATES, TROUBLE, DatasetSla, PipelineStatus, SlaSummary
from pipeledger.reports.status import DatasetFault, Status
from pipeledger.rules.slas.wording import in_words

MOST_INCIDENTS = 10
_LINES = 40
_MOST_REASONS, _LONGEST_REASON, _LONGEST_ERROR, _LONGEST_NOTE = 10, 500, 150, 600
#: The pipelines need the room more than healthy datasets do.
_HEALTHY_DATASETS = 5
_SHARED_COLUMNS = (Column("SLA", folds=True), "Due", Column("Owner", is_optional=True))

#: Prints one part, with at most so many entries. None means all.
_Part = Callable[[int | None], None]


@dataclass(frozen=True)
class Screen:
    status: Status
    incidents: OpenIncidents
    #: What is wrong and in no incident.
    unattended: list[Concern]
    #: Of those whose short name is ambiguous, by key.
    full_names: dict[str, str]

    def show(self, *, is_whole: bool) -> None:
        status = self.status
        candidates = (
            (self._incidents, len(self.incidents.rows)),
            (self._pipelines, len(status.pipelines)),
            (self._datasets, len(status.datasets)),
            (self._failed_datasets, len(status.failed_datasets)),
            (self._troubles, len(status.troubles)),
            (self._notes, len(status.notes) + bool(status.unsurveyed)),
        )
        parts: dict[_Part, int] = {part: size for part, size in candidates if size}
        rooms = {} if is_whole else self._rooms(parts)
        for place, part in enumerate(parts):
            if place:
                output.say()
            part(rooms.get(part))

    def _rooms(self, sizes: Mapping[_Part, int]) -> dict[_Part, int]:
        """Share out the lines: half to the incidents, and then evenly. What one part does not use goes to the next."""

        @cache
        def lines(part: _Part, room: int) -> int:
            return 1 + output.lines_printed_by(partial(part, room))

        if sum(sizes.values()) < _LINES and sum(starmap(lines, sizes.items())) <= _LINES + 1:
            return dict(sizes)
        rooms, spare = {}, _LINES + 1 - sum(lines(part, 0) for part in sizes)
        order = sorted(sizes, key=lambda part: (part != self._incidents, part == self._pipelines, sizes[part]))
        for left, part in zip(range(len(order), 0, -1), order, strict=True):
            allowed = lines(part, 0) + spare // (min(left, 2) if part == self._incidents else left)
            choices = range(1, min(sizes[part], max(allowed, 0)) + 1)
            rooms[part] = bisect_right(choices, allowed, key=partial(lines, part))
            spare -= lines(part, rooms[part]) - lines(part, 0)
        return rooms

    def _incidents(self, room: int | None) -> None:
        shown = self.incidents.rows if room is None else self.incidents.rows[: max(room, 1)]
        output.say(
            f"{counted(self.incidents.total, 'open incident')}. To see one: pipeledger incident show NUMBER", "bold"
        )
        output.say()
        for row in shown:
            output.item(heading(row.summary), _about(row, room))
        _mention(self.incidents.total - len(shown))

    def _pipelines(self, room: int | None) -> None:
        pipelines, now = self.status.pipelines, self.status.at
        shown = pipelines[:room]
        if not _opens(self._headlines[0], room):
            return
        output.table(
            [
                "State",
                Column("Pipeline", folds=True),
                "Last run",
                Column("7 days", is_number=True),
                *_SHARED_COLUMNS,
            ],
            [
                (
                    output.state(row.state),
                    self._name(row),
                    ago(row.last_run_at, now) or ("running" if row.running_since else "never"),
                    percent(row.success_rate_7d),
                    *_sla_cells(row.sla, now),
                    row.owner,
                )
                for row in shown
            ],
        )
        _mention_rows(pipelines, len(shown))
        unattended = (row for row in shown if row.key in self._reasons)
        _explain_all([(self._name(row), row.owner, self._reason(row)) for row in unattended], room)

    def _datasets(self, room: int | None) -> None:
        datasets, now = self.status.datasets, self.status.at
        shown = datasets[:room]
        if room is not None and self.status.pipelines and len(self.status.pipelines) + len(datasets) > _LINES:
            shown = shown[: max(sum(row.state in TROUBLE for row in shown), _HEALTHY_DATASETS)]
        if not _opens(self._headlines[1], room):
            return
        output.table(
            ["State", Column("Dataset", folds=True), "Refreshed", *_SHARED_COLUMNS],
            [
                (
                    output.state(row.state),
                    self._name(row),
                    ago(row.sla.last_success_at, now) or "never",
                    *_sla_cells(row.sla, now),
                    row.owner,
                )
                for row in shown
            ],
        )
        _mention_rows(datasets, len(shown))
        late = (row for row in shown if row.sla.state != "MET")
        _explain_all([(self._name(row), row.owner, self._reasons.get(row.key)) for row in late], room)

    def _failed_datasets(self, room: int | None) -> None:
        failed = self.status.failed_datasets
        if _opens(f"{counted(len({row.key for row in failed}), 'dataset')} failed, or failed a check", room):
            for row in (shown := failed[:room]):
                _explain(self._name(row), row.owner, row.message, room)
            _mention(len(failed) - len(shown))

    def _troubles(self, room: int | None) -> None:
        if _opens(troubles.summary(self.status.troubles), room):
            most = min(room or 0, troubles.MOST_SHOWN)
            named = [replace(one, name=self.full_names.get(one.key, one.name)) for one in self.status.troubles]
            troubles.show_troubles(named, None if room is None else "--all", most=most)

    def _notes(self, room: int | None) -> None:
        # One that says the ledger is blind must not give way to others.
        notes = [
            note.message for note in sorted(self.status.notes, key=lambda note: note.topic not in ("ticks", "spool"))
        ]
        notes += [troubles.unsurveyed_note(self.status.unsurveyed)] if self.status.unsurveyed else []
        for note in (shown := notes if room is None else notes[: max(room, 1)]):
            output.paragraph(f"Note: {_clipped(note, room, _LONGEST_NOTE)}", "yellow")
        _mention(len(notes) - len(shown))

    def _reason(self, pipeline: PipelineStatus) -> str:
        reason = self._reasons[pipeline.key]
        if reason and reason != pipeline.error_summary:
            return reason
        presence = {"missing": "Its orchestrator no longer has it.", "paused": "It is paused."}
        since = None if pipeline.state == "SLOW" else ago(pipeline.running_since, self.status.at)
        sentences = presence.get(pipeline.presence or ""), since and f"A run started {since} and has not ended.", reason
        return " ".join(filter(None, sentences))

    @cached_property
    def _reasons(self) -> dict[str, str | None]:
        return {one.key: one.reason for one in self.unattended}

    def _name(self, row: PipelineStatus | DatasetSla | DatasetFault) -> str:
        return self.full_names.get(row.key) or (
            row.pipeline_name if isinstance(row, PipelineStatus) else row.dataset_name
        )

    @cached_property
    def _headlines(self) -> tuple[str, str]:
        return _headline("pipeline", self.status.pipelines), _headline("dataset SLA", self.status.datasets)


def _about(row: IncidentRow, room: int | None) -> str:
    incident = row.summary
    facts = (
        incident.open_alerts > 1 and f"{counted(incident.open_alerts, 'open alert')}.",
        incident.owners and owners_in_words(incident, 3),
        incident.acknowledged_by and f"Acknowledged by {incident.acknowledged_by}.",
        incident.assignee and f"Assigned to {incident.assignee}.",
    )
    lines = (
        _clipped(row.story, room, _LONGEST_ERROR),
        " ".join(str(one) for one in facts if one),
    )
    return "\n".join(filter(None, lines))


def _opens(headline: str, room: int | None) -> bool:
    """Print a part's headline, and tell whether there is room for more."""
    output.say(output.text(headline, "bold") + output.text(". To list them: --all" if room == 0 else "", "dim"))
    if room != 0:
        output.say()
    return room != 0


def _clipped(text: str, room: int | None, length: int = _LONGEST_REASON) -> str:
    line = " ".join(text.split())
    return line if room is None or len(line) <= length else f"{line[: length - 3]}..."


def _explain(name: str, owner: str | None, reason: str, room: int | None) -> None:
    output.item(name + (f" ({owner})" if owner else ""), _clipped(reason, room))


def _explain_all(reasons: Iterable[tuple[str, str | None, str | None]], room: int | None) -> None:
    if shown := [one for one in reasons if one[2]][: None if room is None else _MOST_REASONS]:
        output.say()
    for name, owner, reason in shown:
        _explain(name, owner, str(reason), room)


def _mention(hidden: int, which: str = "") -> None:
    if hidden:
        output.say(f"... and {hidden:,} more{which}. To list them: --all", "dim")


def _mention_rows(rows: Sequence[PipelineStatus | DatasetSla], shown: int) -> None:
    hidden = rows[shown:]
    troubled = bisect_left(hidden, True, key=lambda row: row.state not in TROUBLE)
    is_well = not hidden or hidden[0].state in ("PAUSED", "OK")
    which = f", {troubled:,} of them in trouble" if troubled else " that need nothing" if is_well else ""
    _mention(len(hidden), which)


def _headline(noun: str, rows: Sequence[PipelineStatus | DatasetSla]) -> str:
    counts = Counter(row.state for row in rows)
    parts = [f"{counts[state]:,} {state.lower().replace('_', ' ')}" for state in STATES if counts[state]]
    return f"{counted(len(rows), noun)}: {', '.join(parts)}"


def _sla_cells(sla: SlaSummary | None, now: datetime) -> tuple[str | None, str | None]:
    if sla is None:
        return None, None
    return in_words(sla.promise), ago(sla.due_at, now, "late" if sla.state == "BREACHED" else "ago")
