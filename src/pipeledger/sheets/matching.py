"""Matches the lines of a file to the pipelines in the store."""

import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field

from sqlalchemy.engine import Connection

from pipeledger.model.errors import did_you_mean
from pipeledger.model.ids import PipelineId
from pipeledger.reports.selection import Selection
from pipeledger.sheets.reading import Line
from pipeledger.store import tables
from pipeledger.store.pipelines.declarations import pipeline_ids

PIPELINE_HEADINGS = {
    "pipeline": ("pipelinename", "pipeline", "dagid", "dag", "jobname", "job", "processload"),
    "project": ("project",),
    "environment": ("environment", "env"),
}
# Finding the nearest spelling compares with every name.
_MOST_HINTS = 50


@dataclass(frozen=True)
class Skipped:
    place: str
    reason: str


@dataclass
class Imported:
    matched: int = 0
    #: Rows of the store that are new or different.
    changed: int = 0
    skipped: list[Skipped] = field(default_factory=list)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class Pipelines:
    def __init__(self, connection: Connection, within: Selection) -> None:
        self._by_name: dict[str, list[PipelineId]] = defaultdict(list)
        self._hints = 0
        for pipeline in pipeline_ids(connection, *within.conditions(tables.pipelines)):
            self._by_name[_folded(pipeline.name)].append(pipeline)

    def of(self, line: Line) -> PipelineId:
        """Return the line's pipeline, or raise ValueError. Letter case matters only to break a tie."""
        if (name := line.text("pipeline")) is None:
            raise ValueError("the pipeline is empty.")
        found = [
            one
            for one in self._by_name.get(_folded(name), ())
            if all(
                (line.text(part) or own).casefold() == own.casefold()
                for part, own in zip(("project", "environment"), one.scope, strict=True)
            )
        ]
        found = [one for one in found if one.name == name] or found
        if len(found) > 1:
            places = ", ".join(sorted("/".join((*one.scope, one.name)) for one in found))
            raise ValueError(f'"{name}" could be {places}. Add project and environment columns, or use --project.')
        if not found:
            self._hints += 1
            known = (one[0].name for one in self._by_name.values()) if self._hints <= _MOST_HINTS else ()
            raise ValueError(f'there is no pipeline "{name[:200]}".{did_you_mean(name, known)}')
        return found[0]
