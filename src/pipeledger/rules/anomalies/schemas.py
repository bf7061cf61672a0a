"""How a dataset's columns changed from one write to the next."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipeledger.model.formatting import listed

#: (name, type) pairs. A type that is not known is empty.
Columns = Sequence[tuple[str, str]]

_MOST_NAMED = 20


@dataclass(frozen=True)
class SchemaChange:
    added: tuple[str, ...]
    dropped: tuple[str, ...]
    #: (name, old type, new type)
    retyped: tuple[tuple[str, str, str], ...]
    columns_before: int
    columns_after: int

    @property
    def is_breaking(self) -> bool:
        return bool(self.dropped or self.retyped)

    def describe(self) -> str:
        retyped = [f"{name} ({old} to {new})" for name, old, new in self.retyped]
        groups = (("Dropped", self.dropped), ("Retyped", retyped), ("Added", self.added))
        return " ".join(f"{verb}: {listed(names, _MOST_NAMED)}." for verb, names in groups if names)


def compare(before: Columns, after: Columns) -> SchemaChange | None:
    """Return the change, or None. Column order is ignored, and so are the case and spacing of a type."""
    old, new = dict(before), dict(after)
    change = SchemaChange(
        added=tuple(name for name in new if name not in old),
        dropped=tuple(name for name in old if name not in new),
        retyped=tuple(
            (name, old[name], kind)
            for name, kind in new.items()
            if kind and old.get(name) and _normalised(old[name]) != _normalised(kind)
        ),
        columns_before=len(before),
        columns_after=len(after),
    )
    return change if change.added or change.is_breaking else None


def _normalised(kind: str) -> str:
    return "".join(kind.lower().split())
