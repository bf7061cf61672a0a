"""Links missing partitions to the failure, or the missing partitions, of the same period upstream."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from pipeledger.model.times import EARLIEST
from pipeledger.rules.incidents import model
from pipeledger.rules.incidents.model import Finding
from pipeledger.rules.partitions.gaps import Gap
from pipeledger.rules.partitions.keys import Part
from pipeledger.rules.partitions.periods import Period

_Neighbours = Callable[[str], Iterable[str]]


class GapCauses:
    def __init__(self, faults: Sequence[Finding], above: _Neighbours, below: _Neighbours) -> None:
        self._above, self._below = above, below
        self._suspects: dict[str, list[Finding]] = {}
        for fault in faults:
            if fault.gap or fault.alert.kind == model.RUN_FAILURE:
                self._suspects.setdefault(fault.alert.subject_key, []).append(fault)
        #: What each gap comes from, and the keys from that down to it.
        self._links: dict[Finding, tuple[Finding, list[str]] | None] = {}

    def origin_of(self, finding: Finding) -> tuple[Finding, list[str]]:
        """Return the failure or the first gap that a gap comes from, which may be itself, and the path from there."""
        path, chain = [finding.alert.subject_key], {finding: None}
        while finding.gap and (link := self._link(finding)):
            if link[0] in chain:
                # Every member of a cycle must name the same one.
                cycle = list(chain)[list(chain).index(link[0]) :]
                first = min(cycle, key=_age)
                return first, path[path.index(first.alert.subject_key) :]
            finding, path = link[0], [*link[1][:-1], *path]
            chain[finding] = None
        return finding, path

    def _link(self, finding: Finding) -> tuple[Finding, list[str]] | None:
        if finding not in self._links:
            self._links[finding] = next(self._candidates(finding), None)
        return self._links[finding]

    def _candidates(self, finding: Finding) -> Iterator[tuple[Finding, list[str]]]:
        """Yield what explains a gap, the nearest first."""
        assert finding.gap is not None
        key = finding.alert.subject_key
        lower, order = {key: key}, [key]
        for one in order:
            for other in sorted(self._suspects.get(one, ()), key=lambda other: (bool(other.gap), _age(other))):
                if other is not finding and _explains(other, finding.gap):
                    path = [one]
                    while path[-1] != key:
                        path.append(lower[path[-1]])
                    yield other, path
            for upper in sorted(self._tainted.intersection(self._above(one)) - lower.keys()):
                lower[upper] = one
                order.append(upper)

    @cached_property
    def _tainted(self) -> set[str]:
        """The subjects at or below a suspect. No search need leave them."""
        found = frontier = set(self._suspects)
        while frontier := {other for key in frontier for other in self._below(key)} - found:
            found |= frontier
        return found


def overlap(one: Period, other: Period) -> bool:
    """Tell whether two periods share some time. One whose start is not known has only its end."""
    return one.start < other.end <= one.end or other.start < one.end <= other.end or one.end == other.end


def _explains(other: Finding, gap: Gap) -> bool:
    if other.gap:
        theirs = other.gap.spans.items()
        return any(_holds_back(gap, part, span) for part, spans in theirs for span in spans)
    if other.period and _holds_back(gap, other.part, other.period):
        return True
    if other.period and other.alert.partition:
        return False
    # It fails as a whole, so it explains what fell due while it did.
    first, last = gap.latest[0][0], gap.latest[-1][0]
    began_at, happened_at = other.alert.began_at or EARLIEST, other.alert.happened_at or EARLIEST
    return other.alert.partition is None and began_at <= gap.due_at(last) and happened_at > first.start


def _holds_back(gap: Gap, part: Part, period: Period) -> bool:
    # Dimensions may have other names upstream, so only their values are compared.
    shared = gap.values.intersection(value for _, value in part) if part else ()
    return any(
        overlap(span, period) and all(value in dict(own).values() for value in shared) for own, span in gap.latest_spans
    )


def _age(finding: Finding) -> tuple[object, ...]:
    return finding.alert.began_at or EARLIEST, finding.alert.subject, finding.alert.partition or ""
