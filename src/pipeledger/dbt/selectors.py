"""What `dbt build --select` must be given to build one table, and no other."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from pipeledger.dbt.project import Project

_SPECIAL = re.compile(r"[^\w.-]")


def selectors_of(project: Project) -> dict[str, str]:
    """Return, by unique id, the selectors of the tables that the last part of their own name does not select."""
    # A bare name also selects a package or a top folder that has it, and any other node that has it.
    uses: Counter[str] = Counter()
    groups: set[str] = set()
    for node in project.nodes.values():
        if node["resource_type"] != "source":
            uses[node["name"]] += 1
            groups.update((node.get("fqn") or ())[:-1][:2])
    selectors = {}
    for key, table in project.tables.items():
        if project.is_built(key):
            name = (node := project.nodes[key])["name"]
            if uses[name] > 1 or name in groups or not name.isidentifier():
                selectors[key] = _in_full(node)
            elif name != table.name.rpartition(".")[2]:
                selectors[key] = name
    return selectors


def _in_full(node: Mapping[str, Any]) -> str:
    file = str(node.get("original_file_path") or "").replace("\\", "/").rpartition("/")[2]
    # Only snapshots can share a file.
    has_own_file = file and node["resource_type"] != "snapshot"
    method, value = ("file", file) if has_own_file else ("fqn", ".".join(node.get("fqn") or [node["name"]]))
    # A space or a comma would end the selector, and a wildcard can stand for it.
    return f"package:{node['package_name']},resource_type:{node['resource_type']},{method}:{_SPECIAL.sub('?', value)}"
