"""The state of a database session, as far as a script changes it."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from pipeledger.model.datasets import dataset_named
from pipeledger.model.ids import DatasetId
from pipeledger.openlineage.sql.cursor import UnreadableError
from pipeledger.openlineage.sql.locations import location_named
from pipeledger.openlineage.sql.names import UNKNOWN, Name, Place
from pipeledger.openlineage.sql.relations import UNKNOWN_FIELDS, Column, Relation, Star, Table, Write, expanded

ColumnsOf = Callable[[DatasetId], Sequence[str] | None]
#: A permanent table's dataset, or a temporary one's name.
Key = DatasetId | str


@dataclass
class Catalog:
    """All that a ROLLBACK undoes."""

    tables: dict[Key, Table] = field(default_factory=dict)
    #: Those whose drop is to be reported.
    dropped: dict[DatasetId, None] = field(default_factory=dict)
    #: Whether a name had a table before the script. It is absent while that is not known.
    existed: dict[Key, bool] = field(default_factory=dict)

    def copy(self) -> "Catalog":
        return Catalog(dict(self.tables), dict(self.dropped), dict(self.existed))


class Session:
    def __init__(self, place: Place, columns_of: ColumnsOf, seconds: float) -> None:
        self.place, self.first_place, self.dialect = place, place, place.dialect
        self.catalog = Catalog()
        #: The catalog at the last COMMIT, under "", and at each savepoint since.
        self.savepoints = {"": Catalog()}
        self.reads: set[Table] = set()
        #: The URL of each stage that the script has created.
        self.stages: dict[DatasetId, str] = {}
        #: The last part, in lower case, of every table's and CTE's name.
        self.mentioned: set[str] = set()
        #: The declared variables, in lower case, where they are written as columns are.
        self.variables: frozenset[str] = frozenset()
        #: The search path to go back to at the end of the transaction, after a SET LOCAL.
        self.lasting_path: tuple[str, ...] | None = None
        #: The statement names a table with a bind parameter or a variable.
        self.met_unknown_name = False
        #: Which table a name means was decided by the schemas that are known.
        self.chose_by_schema = False
        self._columns_of, self._stop_at = columns_of, time.monotonic() + seconds
        self._schemas: dict[DatasetId, Sequence[str] | None] = {}
        self._spellings: dict[tuple[str, str], DatasetId] = {}

    def is_late(self) -> bool:
        return time.monotonic() > self._stop_at

    def check_time(self) -> None:
        if self.is_late():
            raise UnreadableError

    def schema_of(self, table: Table) -> Sequence[str] | None:
        recorded = self.recorded_columns(table.dataset) if table.dataset and table.is_as_recorded else None
        return recorded or (None if None in table.declared else [name for name in table.declared if name])

    def recorded_columns(self, dataset: DatasetId) -> Sequence[str] | None:
        if dataset not in self._schemas:
            self._schemas[dataset] = self._columns_of(dataset) or None
        return self._schemas[dataset]

    def columns(self, table: Table) -> list[str] | None:
        fields = expanded(table.relation().fields, self.schema_of)
        names = [name for one in fields if (name := getattr(one, "name", None)) is not None]
        return names if len(names) == len(fields) else None

    def key(self, name: Name) -> Key:
        """Return the table that a name means now. A temporary one hides any other."""
        if self.place.is_file(name):
            return self.file_key(name[-1])
        self.mentioned.add(name[-1].rpartition(".")[2].lower())
        temporary = self.place.temporary_key(name)
        if UNKNOWN not in name and (temporary in self.catalog.tables or self.place.is_temporary(name)):
            return temporary
        candidates = self.place.candidates(name)
        if any(UNKNOWN in one.name.split(".") for one in candidates):
            self.met_unknown_name = True
            return UNKNOWN
        candidates = [self._spelled(one) for one in candidates]
        self.chose_by_schema |= len(candidates) > 1
        known = (one for one in candidates if one in self.catalog.tables or self.recorded_columns(one))
        return next(known, candidates[0]) if len(candidates) > 1 else candidates[0]

    def new_key(self, name: Name, *, is_temporary: bool = False) -> Key:
        """Return the key of a table that is to be created."""
        key = self.key(name)
        if key == UNKNOWN or self.place.is_temporary(name) or self.place.is_file(name):
            return key
        if not is_temporary:
            return self._spelled(self.place.candidates(name)[0])
        if isinstance(key, DatasetId) and key not in self.catalog.existed:
            self.catalog.dropped.pop(key, None)  # that DROP IF EXISTS was meant for an earlier run's temporary table
        return self.place.temporary_key(name)

    def table(self, name: Name) -> Table:
        return self.at(self.key(name))

    def at(self, key: Key) -> Table:
        """Return a table. If the script has not made it, it was there before."""
        if key == UNKNOWN:
            return Table(None)
        if key not in self.catalog.tables:
            self.catalog.existed.setdefault(key, True)
            self.catalog.tables[key] = Table(key if isinstance(key, DatasetId) else None)
            if isinstance(key, DatasetId):
                self.catalog.dropped.pop(key, None)  # something that was not read has made it again
        return self.catalog.tables[key]

    def file_key(self, text: str, *, is_local: bool = False) -> Key:
        """Return the key of a URL, a path or a Snowflake stage."""
        if not text.startswith("@"):
            return location_named(text, is_local=is_local or not self.dialect.is_in("spark", "trino")) or UNKNOWN
        name, slash, path = text[1:].partition("?")[0].partition("/")
        stage = self.place.candidates(tuple(name.replace('"', "").upper().split(".")))[0]
        if url := self.stages.get(stage):
            return location_named(f"{url.partition('?')[0].rstrip('/')}/{path}") or UNKNOWN
        return dataset_named(stage.namespace, f"@{name if name == '~' else stage.name}{slash}{path}".rstrip("/"))

    def file(self, text: str, *, is_local: bool = False) -> Table:
        return self.at(self.file_key(text, is_local=is_local))

    def create(self, key: Key, shape: Iterable[str | None], generated: Iterable[str] = ()) -> None:
        dataset = key if isinstance(key, DatasetId) else None
        self.catalog.existed.setdefault(key, False)
        self.catalog.tables[key] = Table(
            dataset, tuple(shape), has_old_rows=False, is_as_recorded=False, generated=frozenset(generated)
        )
        if dataset:
            self.catalog.dropped.pop(dataset, None)

    def create_from(self, key: Key, content: Relation, rows: int | None = None, *, is_empty: bool = False) -> None:
        content = content.having(expanded(content.fields, self.schema_of))
        self.create(key, (getattr(one, "name", None) for one in content.fields))
        if not is_empty:
            self.write(key, content, rows)

    def write(self, key: Key, content: Relation, rows: int | None = None, *, replaces: bool = False) -> None:
        table = self.at(key).emptied() if replaces else self.at(key)
        self.reads |= content.reads
        self.catalog.tables[key] = replace(table, writes=(*table.writes, Write(content, rows)))

    def empty(self, key: Key) -> None:
        self.catalog.tables[key] = self.at(key).emptied()

    def drop(self, key: Key, *, if_exists: bool = False) -> None:
        if not if_exists:
            self.catalog.existed.setdefault(key, True)
        self.catalog.tables.pop(key, None)
        if isinstance(key, DatasetId) and self.catalog.existed.get(key, True):
            self.catalog.dropped[key] = None

    def copy(self, table: Table, key: Key) -> None:
        """Make a new table of another's rows, as a clone, a rename or a swap does."""
        counts = [write.rows for write in table.writes[table.emptied_after :] if write.rows is not None]
        is_empty = not table.has_old_rows and len(table.writes) == table.emptied_after
        content = table.relation()
        content = content.having(expanded(content.fields, self.schema_of))
        self.create_from(key, content, is_empty=True)
        written = [one for write in table.writes[table.emptied_after :] for one in write.content.fields]
        if content.stars and not table.has_old_rows and all(isinstance(one, Column) for one in written):
            # Its other columns are not known, but nothing was put in them.
            names = dict.fromkeys(one.name for one in written if isinstance(one, Column))
            content = content.having(Star(table).column(name) for name in names)
        if not is_empty:
            self.write(key, content, sum(counts) if counts else None)

    def doubt(self, words: set[str] | None) -> None:
        """Allow for a statement that was not read. It may have filled or made any table that it names."""
        for dataset in list(self.catalog.dropped):
            if words is None or dataset.name.rpartition(".")[2].lower() in words:
                del self.catalog.dropped[dataset]
        for key in list(self.catalog.tables) if words else ():
            if isinstance(key, str) and words and key.rpartition(".")[2] in words:
                self.write(key, Relation(UNKNOWN_FIELDS))

    def commit(self) -> None:
        self.savepoints = {"": self.catalog.copy()}

    def _spelled(self, dataset: DatasetId) -> DatasetId:
        """Return the first spelling of a name, since a connection's defaults may differ in case from the SQL."""
        qualifier, _, table = dataset.name.rpartition(".")
        if self.dialect.case == "CASE_SENSITIVE":
            return dataset
        return self._spellings.setdefault((qualifier.lower(), table), dataset)
