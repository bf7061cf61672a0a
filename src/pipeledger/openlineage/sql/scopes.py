"""Finds the column that a name means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pipeledger.openlineage.sql.relations import (
    UNTRACED,
    Column,
    Field,
    Origins,
    Relation,
    Schemas,
    Table,
    expanded,
)


class Match(NamedTuple):
    origins: Origins
    #: False if the only ground is that a table with unknown columns may have it.
    is_certain: bool


@dataclass(frozen=True)
class Source:
    """An item of a FROM clause."""

    #: In lower case, as are the parts of its table's name.
    alias: str
    relation: Relation
    name: tuple[str, ...] = ()


@dataclass
class Scope:
    schemas: Schemas
    ctes: Mapping[str, Relation] = field(default_factory=dict)
    parent: "Scope | None" = None
    sources: list[Source] = field(default_factory=list)
    #: What * means here.
    fields: list[Field] = field(default_factory=list)
    #: The columns that USING has merged, and the aliases of the select list so far.
    merged: dict[str, Origins] = field(default_factory=dict)
    aliases: dict[str, Origins] = field(default_factory=dict)
    reads: set[Table] = field(default_factory=set)
    filters: set[tuple[Table, str] | None] = field(default_factory=set)

    def inner(self) -> "Scope":
        return Scope(self.schemas, self.ctes, self)

    def absorb(self, relation: Relation) -> None:
        self.reads |= relation.reads
        self.filters |= relation.filters

    def add(self, source: Source) -> None:
        self.sources.append(source)
        self.fields += source.relation.fields
        self.absorb(source.relation)

    def result(self, fields: Sequence[Field]) -> Relation:
        return Relation(tuple(fields), frozenset(self.reads), frozenset(self.filters))

    def source_named(self, qualifier: Sequence[str]) -> Source | None:
        wanted = tuple(part.lower() for part in qualifier)
        for scope in self._outwards():
            found = [one for one in scope.sources if one.alias == wanted[-1]]
            if found:
                return next((one for one in found if one.name[-len(wanted) :] == wanted), found[0])
        return next((one for one in self.sources if one.name[-len(wanted) :] == wanted), None)

    def own_column(self, name: str, *, must_exist: bool = False) -> Match | None:
        if (merged := self.merged.get(name.lower())) is not None:
            return Match(merged, is_certain=True)
        return match([one.relation for one in self.sources], name, self.schemas, must_exist=must_exist)

    def column(self, name: str) -> Origins:
        """Return the origins of an unqualified name: the innermost query that may have it, has it."""
        scopes = [scope for scope in self._outwards() if scope.sources]
        for scope in scopes:
            if found := scope.own_column(name, must_exist=len(scopes) == 1):
                return found.origins
        return UNTRACED

    def _outwards(self) -> list["Scope"]:
        scopes = [self]
        while parent := scopes[-1].parent:
            scopes.append(parent)
        return scopes


def match(relations: Sequence[Relation], name: str, schemas: Schemas, *, must_exist: bool = False) -> Match | None:
    """Find a column. The SQL has run, so a name that one relation is known to have is in no other."""
    key = name.lower()
    columns = [column for relation in relations for column in relation.by_name.get(key, ())]
    stars = [star for relation in relations for star in relation.stars if key not in star.hidden]
    if not columns:
        if must_exist and len(stars) == 1:
            return Match(stars[0].column(name).origins, is_certain=True)
        fields = expanded(stars, schemas)
        columns = [one for one in fields if isinstance(one, Column) and one.name.lower() == key]
        stars = [one for one in fields if not isinstance(one, Column)]
    if columns:
        meanings = {one.origins for one in columns if one.name == name} or {one.origins for one in columns}
        return Match(meanings.pop() if len(meanings) == 1 else UNTRACED, is_certain=True)
    if not stars:
        return None
    return Match(stars[0].column(name).origins if len(stars) == 1 else UNTRACED, is_certain=False)


def column_in(relation: Relation, name: str, schemas: Schemas) -> Origins:
    found = match([relation], name, schemas, must_exist=True)
    return found.origins if found else UNTRACED
