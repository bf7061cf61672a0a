"""Which names are one dataset, and which of them is shown."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

from pipeledger.model.datasets import current_name, dataset_label, parse_dataset
from pipeledger.model.declarations import DatasetRule
from pipeledger.model.events import Alias
from pipeledger.model.former_names import is_masked, is_masked_form
from pipeledger.model.ids import DEFAULT, DatasetId
from pipeledger.rules.dataset_spellings import is_same_dataset, spelling_tails

# Stands in for ? while a pattern is read as a URI, where ? would start a query.
_ONE_CHARACTER = "\x01"


class NameRank(IntEnum):
    """Of a dataset's names, the one with the lowest rank is shown."""

    CONFIGURED = 0
    CATALOG = 1
    OTHER = 2
    MASKED = 3
    #: It was stored in clear, and is now masked as a secret.
    SECRET = 4


@dataclass(frozen=True)
class Target:
    """The dataset that a name in the config resolves to."""

    name: DatasetId
    #: The datasets that it could mean, if it is ambiguous. It is then treated as a separate dataset.
    rivals: tuple[DatasetId, ...] = ()


@dataclass(frozen=True)
class Grouping:
    #: The display name of every name, including those found only in the config.
    shown: dict[DatasetId, DatasetId]
    ranks: dict[DatasetId, NameRank]
    targets: dict[str, Target]


def tail_of(name: str) -> str:
    """Return a name's last dotted part in lower case, which all its suffixes share."""
    return name.rpartition(".")[2].lower()


def closeness(typed: str, name: DatasetId) -> int | None:
    """Return 0 if `typed` is exactly this name, more for a looser match, and None for no match."""
    parsed = _parse(typed)
    if parsed == name:
        return 0
    if parsed.namespace != DEFAULT:
        return 1 if typed == dataset_label(name) or is_same_dataset(parsed, name) else None
    if name.name == parsed.name:
        return 1
    if name.name.endswith(f".{parsed.name}"):
        return 2
    return 3 if f".{name.name.lower()}".endswith(f".{parsed.name.lower()}") else None


def closest(typed: str, names: Iterable[DatasetId]) -> list[DatasetId]:
    scored = [(score, name) for name in names if (score := closeness(typed, name)) is not None]
    best = min((score for score, _ in scored), default=None)
    return sorted(name for score, name in scored if score == best)


def tails_for(typed: str) -> set[str]:
    """Return the tails of the names that `typed` could match."""
    parsed = _parse(typed)
    return {tail_of(parsed.name), tail_of(typed), tail_of(typed.rpartition("/")[2]), *spelling_tails(parsed)}


def matches_pattern(pattern: str, name: DatasetId) -> bool:
    """Match a URI pattern against the namespace and name, or a bare pattern against any dotted suffix."""
    namespace, path = _compile(pattern)
    if path.fullmatch(name.name) and (namespace is None or namespace.fullmatch(name.namespace)):
        return True
    return (current := current_name(name)) != name and matches_pattern(pattern, current)


class DatasetRules:
    """The `datasets` entries of every project in one environment."""

    def __init__(self, rules: Mapping[str, Iterable[DatasetRule]]) -> None:
        """Index the entries, given by project."""
        #: (project, entry) pairs by the name as it was typed.
        self.named: dict[str, list[tuple[str, DatasetRule]]] = {}
        self.matching: list[tuple[str, DatasetRule]] = []
        #: (typed name, alias) pairs, without and with wildcards.
        self.aliases: list[tuple[str, str]] = []
        self.patterns: list[tuple[str, str]] = []
        #: (upstream, downstream) pairs of typed names.
        self.edges: list[tuple[str, str]] = []
        for project in sorted(rules):
            for rule in rules[project]:
                self._add(project, rule)
        self.mentions = sorted({typed for pair in self.aliases + self.edges for typed in pair} - {*self.named})
        self.by_tail: dict[str, list[str]] = {}
        for typed in [*self.named, *self.mentions]:
            for tail in tails_for(typed):
                self.by_tail.setdefault(tail, []).append(typed)

    def may_mean(self, name: DatasetId) -> bool:
        """Tell whether any name in the config could refer to this one."""
        return any(closeness(typed, name) is not None for typed in self.by_tail.get(tail_of(name.name), ()))

    def claimants(self, name: DatasetId) -> list[str]:
        """Return the typed names whose alias patterns match this name."""
        return [typed for typed, pattern in self.patterns if matches_pattern(pattern, name)]

    def _add(self, project: str, rule: DatasetRule) -> None:
        if rule.name is None:
            self.matching.append((project, rule))
            return
        self.named.setdefault(rule.name, []).append((project, rule))
        self.edges += [(upstream, rule.name) for upstream in rule.declaration.upstream]
        for alias in rule.aliases:
            (self.patterns if "*" in alias or "?" in alias else self.aliases).append((rule.name, alias))


class Groups:
    """Disjoint sets."""

    def __init__(self) -> None:
        self._parents: dict[Hashable, Hashable] = {}

    def root(self, member: Hashable) -> Hashable:
        path = []
        while member in self._parents:
            path.append(member)
            member = self._parents[member]
        self._parents.update(dict.fromkeys(path, member))
        return member

    def join(self, first: Hashable, second: Hashable) -> None:
        if (one := self.root(first)) != (other := self.root(second)):
            self._parents[one] = other


def group_names(reported: Collection[DatasetId], aliases: Iterable[Alias], config_rules: DatasetRules) -> Grouping:
    groups = Groups()
    ranks, secret = dict.fromkeys(reported, NameRank.OTHER), set()
    for alias in aliases:
        groups.join(alias.dataset, alias.other)
        if alias.is_catalog:
            ranks[alias.other] = NameRank.CATALOG
        elif is_masked(alias.other) and is_masked_form(alias.other, alias.dataset):
            secret.add(alias.dataset)
    ranks |= {name: NameRank.MASKED for name in ranks if is_masked(name)}
    ranks |= dict.fromkeys(secret & ranks.keys(), NameRank.SECRET)

    def rank(name: DatasetId) -> tuple[NameRank, bool, DatasetId]:
        return ranks[name], name != current_name(name), name

    # An entry's own name comes first, so that other entries can refer to it by a suffix too.
    targets: dict[str, Target] = {}
    for typed_names in (list(config_rules.named), config_rules.mentions):
        found = _resolve(typed_names, ranks, groups, rank)
        ranks = dict.fromkeys((target.name for target in found.values()), NameRank.OTHER) | ranks
        targets |= found
    for typed in config_rules.named:
        ranks[targets[typed].name] = NameRank.CONFIGURED
    for typed, other in config_rules.aliases:
        groups.join(targets[typed].name, targets[other].name)
    for name in ranks if config_rules.patterns else ():
        for typed in config_rules.claimants(name):
            groups.join(targets[typed].name, name)

    shown_by_root: dict[Hashable, DatasetId] = {}
    shown = {name: shown_by_root.setdefault(groups.root(name), name) for name in sorted(ranks, key=rank)}
    return Grouping(shown, ranks, targets)


def _resolve(
    typed_names: Collection[str],
    names: Iterable[DatasetId],
    groups: Groups,
    rank: Callable[[DatasetId], tuple[NameRank, bool, DatasetId]],
) -> dict[str, Target]:
    by_tail = defaultdict(list)
    for name in names if typed_names else ():
        by_tail[tail_of(name.name)].append(name)
    targets = {}
    for typed in typed_names:
        candidates = closest(typed, (name for tail in tails_for(typed) for name in by_tail[tail]))
        # The best name of each dataset is written last.
        datasets = {groups.root(name): name for name in sorted(candidates, key=rank, reverse=True)}
        rivals = tuple(sorted(datasets.values()))
        targets[typed] = Target(rivals[0]) if len(rivals) == 1 else Target(_parse(typed), rivals)
    return targets


_parse = lru_cache(maxsize=8_192)(parse_dataset)


@lru_cache(maxsize=4_096)
def _compile(pattern: str) -> tuple[re.Pattern[str] | None, re.Pattern[str]]:
    parsed = parse_dataset(pattern.replace("?", _ONE_CHARACTER))
    if parsed.namespace == DEFAULT:
        return None, re.compile(rf"(?:.*\.)?{_expression(parsed.name)}", re.DOTALL | re.IGNORECASE)
    # What is under a folder includes the folder itself.
    folder = f"|{_expression(parsed.name.removesuffix('/*'))}" if parsed.name.endswith("/*") else ""
    return re.compile(_expression(parsed.namespace)), re.compile(_expression(parsed.name) + folder, re.DOTALL)


def _expression(pattern: str) -> str:
    first, *rest = [re.escape(part).replace(_ONE_CHARACTER, ".") for part in pattern.split("*")]
    # Atomic groups keep a pattern with many stars from backtracking.
    return first + "".join(f"(?>.*?{part})" for part in rest[:-1]) + "".join(f".*{part}" for part in rest[-1:])
