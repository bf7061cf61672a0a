"""A manifest as tables: what each is called, what it is made from, and which of them each test is about."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from pipeledger.common.fields import mapping, text
from pipeledger.dbt.profiles import Warehouse
from pipeledger.model.datasets import dataset_named
from pipeledger.model.ids import DatasetId

_BUILT = ("model", "seed", "snapshot")
_TESTS = ("test", "unit_test")
_SECTIONS = ("nodes", "sources", "exposures", "unit_tests", "metrics", "semantic_models", "saved_queries", "functions")


class Project:
    def __init__(self, manifest: Mapping[str, Any], warehouse: Warehouse) -> None:
        self.manifest, self.warehouse = manifest, warehouse
        self.name = text(manifest, "metadata", "project_name") or "dbt"
        self.adapter = text(manifest, "metadata", "adapter_type") or ""
        #: Every entry of the manifest, by its unique id.
        self.nodes: dict[str, Any] = {}
        for section in _SECTIONS:
            self.nodes |= mapping(manifest, section)
        #: The models, seeds, snapshots and sources that are tables or views, by their unique ids.
        self.tables = {key: self._dataset(node) for key, node in self.nodes.items() if _is_table(node)}
        self._parents: dict[str, tuple[str, ...]] = {}

    def is_built(self, key: str) -> bool:
        return key in self.tables and self.nodes[key]["resource_type"] in _BUILT

    def is_test(self, key: str) -> bool:
        return key in self.nodes and self.nodes[key]["resource_type"] in _TESTS

    def parents(self, key: str) -> tuple[str, ...]:
        """Return the nearest tables above a node, past ephemeral models, metrics and functions."""
        if key not in self._parents:
            self._parents[key] = ()
            direct = (self.nodes[key].get("depends_on") or {}).get("nodes") or ()
            found = ((one,) if one in self.tables else self.parents(one) for one in direct if one in self.nodes)
            self._parents[key] = tuple({table: None for tables in found for table in tables})
        return self._parents[key]

    def inputs(self, key: str) -> tuple[DatasetId, ...]:
        return tuple(sorted({self.tables[parent] for parent in self.parents(key)}))

    def tested(self, key: str) -> DatasetId | None:
        """Return the table that a test is about. Of several that it reads, that is the furthest downstream."""
        node = self.nodes[key]
        if (attached := node.get("attached_node")) in self.tables:
            return self.tables[attached]
        if attached in self.nodes:
            # An ephemeral model's rows first exist in a table that is built from it.
            read = self._built_from.get(attached) or self.parents(attached)
        elif str(node.get("file_key_name")).startswith("sources."):
            # A relationship names the other table first.
            read = [parent for parent in self.parents(key) if not self.is_built(parent)][-1:]
        else:
            read = self.parents(key)
        return self.tables[max(read, key=self.depths.__getitem__) if len(read) > 1 else read[0]] if read else None

    def tests(self) -> Iterator[tuple[DatasetId, str]]:
        """Yield each test's table and name."""
        return ((table, self.test_name(key)) for key in self.nodes if self.is_test(key) and (table := self.tested(key)))

    def test_name(self, key: str) -> str:
        """Return a test's name. dbt drops the signs from arguments, so one that shares it gets the end of its id."""
        name = str(self.nodes[key]["name"])
        is_shared = self._test_names[name] > 1 and self.nodes[key]["resource_type"] == "test"
        return f"{name}.{key.rpartition('.')[2]}" if is_shared and not key.endswith(f".{name}") else name

    @cached_property
    def _test_names(self) -> Counter[str]:
        return Counter(node["name"] for node in self.nodes.values() if node["resource_type"] in _TESTS)

    @cached_property
    def depths(self) -> dict[str, int]:
        """How many tables lie on the longest path above each."""
        children: dict[str, list[str]] = {}
        waiting = {key: len(self.parents(key)) for key in self.tables}
        for key in self.tables:
            for parent in self.parents(key):
                children.setdefault(parent, []).append(key)
        depths, ready = dict.fromkeys(self.tables, 0), [key for key, count in waiting.items() if not count]
        for key in ready:
            for child in children.get(key, ()):
                depths[child], waiting[child] = depths[key] + 1, waiting[child] - 1
                if not waiting[child]:
                    ready.append(child)
        return depths

    @cached_property
    def _built_from(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for key in sorted(self.tables):
            for parent in mapping(self.nodes[key], "depends_on").get("nodes") or ():
                found.setdefault(parent, [key])
        return found

    def _dataset(self, node: Mapping[str, Any]) -> DatasetId:
        database, schema = node.get("database"), node.get("schema")
        # Where a schema is a database, dbt may give the one name as both.
        has_database = database != schema or self.adapter not in ("spark", "mysql", "mariadb", "glue", "clickhouse")
        parts = [
            database if has_database else None,
            schema,
            node.get("identifier") or node.get("alias") or node["name"],
        ]
        names = [part.strip('"`') for part in parts if part]
        if self.adapter == "postgres" and (relation := node.get("relation_name")):
            names = [name if f'"{name}"' in relation else name.lower() for name in names]
        return dataset_named(self.warehouse.namespace, ".".join(names))


def _is_table(node: Mapping[str, Any]) -> bool:
    kind = node["resource_type"]
    return bool(kind == "source" or (kind in _BUILT and (node.get("config") or {}).get("materialized") != "ephemeral"))
