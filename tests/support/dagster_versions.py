"""What the tests need of Dagster that its supported versions name differently, or lack."""

import inspect

try:
    from dagster._core import remote_origin as origins
except ImportError:
    from dagster._core.remote_representation import origin as origins

try:
    from dagster._core.definitions.freshness import FreshnessPolicy
except ImportError:
    from dagster._core.definitions.freshness import InternalFreshnessPolicy as FreshnessPolicy

__all__ = ["FreshnessPolicy", "origins", "takes"]


def takes(function, parameter):
    return parameter in inspect.signature(function).parameters
