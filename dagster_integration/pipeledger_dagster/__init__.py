"""Pipeledger for Dagster.

The names in ``__all__`` are the public API. Every submodule is private.
"""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from pipeledger.model.errors import missing_extra

if find_spec("dagster") is None:
    raise ImportError(str(missing_extra("dagster", "pipeledger_dagster")))

from pipeledger_dagster import versions

if TYPE_CHECKING or versions.is_supported():
    from pipeledger_dagster.component import PipeledgerComponent
    from pipeledger_dagster.gate import dataset_gate
    from pipeledger_dagster.resource import PipeledgerResource
    from pipeledger_dagster.sensors import pipeledger_definitions
else:
    from pipeledger_dagster.unsupported import (
        PipeledgerComponent,
        PipeledgerResource,
        dataset_gate,
        pipeledger_definitions,
    )

    versions.warn_unsupported()

__all__ = ["PipeledgerComponent", "PipeledgerResource", "dataset_gate", "pipeledger_definitions"]
