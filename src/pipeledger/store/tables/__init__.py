"""Every table. docs/tables.md says which columns users may rely on.

Names have no length limit, so keys and indexes are on ids made from them.
"""

# ruff: noqa: F403
from pipeledger.store.tables.anomalies import *
from pipeledger.store.tables.checks import *
from pipeledger.store.tables.columns import metadata as metadata
from pipeledger.store.tables.context import *
from pipeledger.store.tables.control import *
from pipeledger.store.tables.costs import *
from pipeledger.store.tables.cursors import *
from pipeledger.store.tables.datasets import *
from pipeledger.store.tables.dbt import *
from pipeledger.store.tables.declarations import *
from pipeledger.store.tables.facts import *
from pipeledger.store.tables.inbox import *
from pipeledger.store.tables.incidents import *
from pipeledger.store.tables.lineage import *
from pipeledger.store.tables.marks import *
from pipeledger.store.tables.monitoring import *
from pipeledger.store.tables.openlineage import *
from pipeledger.store.tables.partitions import *
from pipeledger.store.tables.platform import *
from pipeledger.store.tables.providers import *
from pipeledger.store.tables.summaries import *
from pipeledger.store.tables.sync import *
from pipeledger.store.tables.troubles import *
from pipeledger.store.tables.upkeep import *
