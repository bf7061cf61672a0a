"""Keeps a finished run's terminal nodes up to date from the attempts that change, without reading the others."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from pipeledger.model.events import AttemptReported
from pipeledger.model.ids import RunKey
from pipeledger.rules.openlineage.index import (
    Count,
    Key,
    Names,
    NeedsWholeFamily,
    Use,
    ended_key,
    read_later,
    terminal_key,
    uses_of,
)
from pipeledger.store.runs.openlineage_index import FamilyIndex


def update_terminal_nodes(
    index: FamilyIndex, run: RunKey, withdrawn: Collection[AttemptReported], added: Collection[AttemptReported]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the terminal nodes before and after these ended attempts changed."""
    before = index.get(Names, [terminal_key(run)])[terminal_key(run)].names
    lost, gained = (Counter(attempt.node_name for attempt in attempts) for attempts in (withdrawn, added))
    keys = {name: ended_key(run, name) for name in lost | gained}
    counts = index.counts(keys.values())
    index.put(Count(key, counts[key] - lost[name] + gained[name]) for name, key in keys.items())
    # All that these nodes have now is among the added attempts.
    renewed = {name for name, key in keys.items() if counts[key] == lost[name]}

    lost_uses, gained_uses = uses_of(withdrawn), uses_of(added)
    old = index.get(Use, lost_uses | gained_uses)
    new = {key: _updated(old.get(key), lost_uses.get(key), gained_uses.get(key)) for key in lost_uses | gained_uses}
    index.remove(Use, old)
    index.put(filter(None, new.values()))
    uses = {use.key: use for use in _related(index, new)} | new
    upstream = read_later(list(filter(None, uses.values())))

    terminal = set(before)
    for key, use in old.items():
        if not ((now := new[key]) and now.covers(use)):
            if use.is_write:
                is_settled = any(use.node_name in names for names in (renewed, terminal, upstream))
            else:
                is_settled = not index.between(Use, ("write", *use.dataset), now.sort_key if now else "0", use.sort_key)
            if not is_settled:
                raise NeedsWholeFamily
    after = tuple(sorted(((terminal - renewed) | (renewed & gained.keys())) - upstream))
    index.put([Names(terminal_key(run), after)])
    return before, after


def _updated(stored: Use | None, lost: Use | None, gained: Use | None) -> Use | None:
    if stored is None or (lost and lost.total == stored.total):
        return gained
    if lost and lost.covers(stored) and not (gained and gained.covers(stored)):
        # Only the node's other attempts say which comes next.
        raise NeedsWholeFamily
    return stored._replace(total=stored.total - (lost.total if lost else 0)).plus(gained)


def _related(index: FamilyIndex, changed: Mapping[Key, Use | None]) -> Iterator[Use]:
    """Yield the stored uses that can show a write to have been read, together with the changed ones."""
    reads: dict[Key, list[Use | None]] = defaultdict(list)
    for key, use in changed.items():
        reads[key[1:-1]] += [use] if key[0] == "read" else []
    for dataset, own in reads.items():
        # Of any two nodes, one is not the writer.
        last = index.last(Use, ("read", *dataset), 2 + len(own))
        yield from last
        if places := [use.sort_key for use in own if use]:
            yield from _unread_writes(index, dataset, last[:1], max(places))


def _unread_writes(index: FamilyIndex, dataset: Key, last_read: list[Use], until: str) -> Iterable[Use]:
    """Return the writes that the last read does not follow, or that are its own node's."""
    later = index.between(Use, ("write", *dataset), last_read[0].sort_key if last_read else "0", until)
    return [*later, *index.get(Use, [("write", *dataset, read.node_name) for read in last_read]).values()]
