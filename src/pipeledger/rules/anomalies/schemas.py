"""How a dataset's columns changed from one write to the next."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipeledger.model.formatting import listed
from pipeledger.rules.anomalies.column_types import is_same_type

#: (name, type) pairs. A type that is not known is empty.
Columns = Sequence[tuple[str, str]]

_MOST_NAMED = 20
# No tool folds the names of these, and a reader asks for the exact one.
_CASE_MATTERS = ("kafka", "pubsub", "mongodb", "elasticsearch", "clickhouse")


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


def compare(before: Columns, after: Columns, namespace: str = "") -> SchemaChange | None:
    """Return the change, or None. Column order is ignored, and so is how a name or a type is spelled."""
    old, new = dict(before), dict(after)
    # The name that each column had.
    former = {name: name for name in new if name in old}
    if namespace.partition(":")[0].lower() not in _CASE_MATTERS:
        unmatched = {_folded(name): name for name in old if name not in new}
        former |= {name: unmatched.pop(_folded(name)) for name in new if name not in old and _folded(name) in unmatched}
    kept = set(former.values())
    change = SchemaChange(
        added=tuple(name for name in new if name not in former),
        dropped=tuple(name for name in old if name not in kept),
        retyped=tuple(
            (name, old[former[name]], kind)
            for name, kind in new.items()
            if name in former and not is_same_type(old[former[name]] or "", kind or "", namespace)
        ),
        columns_before=len(before),
        columns_after=len(after),
    )
    return change if change.added or change.is_breaking else None


def _folded(name: str) -> str:
    return ".".join(part.strip(' "`[]') for part in name.lower().split("."))
