"""Run history, health and freshness alerts, in your own SQL database.

The names in ``__all__`` are the public API. Every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipeledger.ledger import Ledger
    from pipeledger.model.errors import AuditError, ConfigError, PipeledgerError, StoreUnavailableError
    from pipeledger.model.results import (
        DatasetTrouble,
        IncidentAlert,
        IncidentDetail,
        IncidentSummary,
        IngestResult,
        LineageColumn,
        LineageDataset,
        Rejection,
        RepairPlan,
        RepairStep,
        SlaStatus,
        TickResult,
        TimelineEntry,
    )
    from pipeledger.recorder.node import Node, current_node
    from pipeledger.recorder.run import Run

__all__ = [
    "AuditError",
    "ConfigError",
    "DatasetTrouble",
    "IncidentAlert",
    "IncidentDetail",
    "IncidentSummary",
    "IngestResult",
    "Ledger",
    "LineageColumn",
    "LineageDataset",
    "Node",
    "PipeledgerError",
    "Rejection",
    "RepairPlan",
    "RepairStep",
    "Run",
    "SlaStatus",
    "StoreUnavailableError",
    "TickResult",
    "TimelineEntry",
    "current_node",
]

# Searched on first use, cheapest first, so that a hook imports only what it needs.
_MODULES = ("model.errors", "model.results", "recorder.node", "recorder.run", "ledger")


def __getattr__(name: str) -> Any:
    for module in _MODULES if name in __all__ else ():
        if found := getattr(import_module(f"pipeledger.{module}"), name, None):
            return found
    raise AttributeError(f"module 'pipeledger' has no attribute {name!r}")
