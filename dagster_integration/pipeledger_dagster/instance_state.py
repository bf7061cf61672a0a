"""What declarations take from Dagster's instance. Unlike the code, it can change from one tick to the next."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import dagster as dg

from pipeledger.model.ids import stable_id
from pipeledger_dagster.catalog import RepoCatalog
from pipeledger_dagster.partition_definitions import MOST_KEYS, DynamicKeys, dynamic_names
from pipeledger_dagster.triggers import automated_assets, running_automation

#: An asset's key, or a job's name.
Subject = dg.AssetKey | str


@dataclass(frozen=True)
class InstanceState:
    dynamic_keys: DynamicKeys = field(default_factory=dict)
    #: The automation sensors that are on.
    sensors: Collection[str] = ()

    def digests(self) -> dict[str, str]:
        """Return a digest of each part, under the name that `subjects_of` knows it by."""
        keys = {f"keys {name}": stable_id("\n".join(keys)) for name, keys in self.dynamic_keys.items()}
        return keys | {f"sensor {name}": "on" for name in self.sensors}


def read_state(instance: dg.DagsterInstance, catalog: RepoCatalog) -> InstanceState:
    keys = {name: tuple(instance.get_dynamic_partitions(name)[-MOST_KEYS:]) for name in _dynamic_users(catalog)}
    return InstanceState(keys, running_automation(instance, catalog))


def subjects_of(catalog: RepoCatalog, before: Mapping[str, str], after: Mapping[str, str]) -> set[Subject]:
    """Return the assets and jobs whose declarations may differ between two results of `digests`."""
    if before == after:
        return set()
    users: dict[str, Collection[Subject]] = {f"keys {name}": some for name, some in _dynamic_users(catalog).items()}
    users |= {f"sensor {name}": some.keys() for name, some in automated_assets(catalog).items()}
    return {one for part, some in users.items() if before.get(part) != after.get(part) for one in some}


@lru_cache(maxsize=8)
def _dynamic_users(catalog: RepoCatalog) -> dict[str, set[Subject]]:
    users: dict[str, set[Subject]] = defaultdict(set)
    for key, node in catalog.assets.items():
        for name in dynamic_names(node.partitions_def):
            # A reader's mapping can name the last key.
            readers = (
                one for one in node.child_keys & catalog.assets.keys() if key in catalog.assets[one].partition_mappings
            )
            users[name] |= {key, *readers}
    for job in catalog.jobs.values():
        for name in dynamic_names(job.partitions_def):
            users[name].add(job.name)
    return dict(users)
