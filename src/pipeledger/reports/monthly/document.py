"""A report as people read it: tables of text, which the terminal, the page and the mail each draw in their own way."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pipeledger.model.owners import split_owners
from pipeledger.reports.monthly.model import MonthlyReport, Named

NO_OWNER = "No owner"


class Text(NamedTuple):
    text: str
    #: name, dim, good or bad; or link, if it means nothing where there are no links.
    style: str = ""
    #: The page that it links to.
    path: str | None = None
    #: The team whose report it links to.
    owner: str | None = None


class Cell(NamedTuple):
    texts: Sequence[Text]
    #: A smaller line below.
    note: str = ""

    @property
    def plain(self) -> list[Text]:
        return [one for one in self.texts if one.style != "link"]


class Column(NamedTuple):
    title: str
    is_number: bool = False
    #: It has names or sentences, which wrap.
    is_long: bool = False
    #: A narrow terminal may leave it out.
    is_optional: bool = False


@dataclass(frozen=True)
class Table:
    #: Its list in the report.
    name: str
    title: str
    #: How to read it, or with no rows, why there are none.
    summary: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    #: What one row is, and how many are left out.
    noun: str
    left_out: int


class Figure(NamedTuple):
    label: str
    value: str
    note: str
    style: str = ""


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    notes: Sequence[str]
    figures: Sequence[Figure]
    tables: Sequence[Table]


class Labels:
    """Names each subject of a report, with what tells it from another of the same name."""

    def __init__(self, report: MonthlyReport) -> None:
        self._namesakes: dict[str, dict[str, Named]] = defaultdict(dict)
        for one in _subjects_in(report):
            self._namesakes[one.subject][one.subject_key] = one

    def difference(self, subject: Named) -> str:
        others = self._namesakes[subject.subject].values()
        fields = ("subject_type", "project", "environment", "namespace")
        differing = (name for name in fields if len({getattr(one, name) for one in others} - {None}) > 1)
        return ", ".join(filter(None, (getattr(subject, name) for name in differing)))

    def plain(self, subject: Named) -> str:
        return "".join(one.text for one in self.texts(subject))

    def texts(self, subject: Named, style: str = "name") -> list[Text]:
        name = Text(subject.subject, style, f"/{subject.subject_type}s/{subject.subject_key}")
        return [name, Text(f" ({text})", "dim")] if (text := self.difference(subject)) else [name]

    def cell(self, subject: Named, note: str = "") -> Cell:
        return Cell(self.texts(subject), note)

    def several(self, subjects: Sequence[Named], total: int) -> Cell:
        """List the first of them, one to a line."""
        texts = [text for one in subjects for text in (Text("\n"), *self.texts(one, ""))][1:]
        return Cell(texts, f"and {total - len(subjects):,} more" if total > len(subjects) else "")


def cell(text: str | None, note: str | None = "", style: str = "") -> Cell:
    return Cell([Text(text, style)] if text else [], note or "")


def team(owner: str | None) -> Cell:
    return Cell([Text(owner, "name", owner=owner) if owner else Text(NO_OWNER, "dim")])


def owners(owner: str | None) -> Cell:
    return Cell([text for one in split_owners(owner) for text in (Text(", "), Text(one, owner=one))][1:])


def _subjects_in(report: MonthlyReport) -> Iterator[Named]:
    for rows in vars(report).values():
        for row in rows if isinstance(rows, list) else ():
            yield from [row] if isinstance(row, Named) else getattr(row, "missed", getattr(row, "pipelines", ()))
