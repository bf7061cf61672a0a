"""What the tests' DAG files import, since no module of Airflow's has these names in every version.

`Airflow` copies this file to its config folder, so a DAG file writes `from authoring import DAG, task`.
"""

import airflow
from airflow.exceptions import AirflowFailException, AirflowSkipException

if airflow.__version__.startswith("2."):
    from airflow.datasets import Dataset as Asset
    from airflow.datasets import DatasetAlias as AssetAlias
    from airflow.decorators import task
    from airflow.hooks.base import BaseHook
    from airflow.models import DAG, BaseOperator
    from airflow.operators.empty import EmptyOperator
else:
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.sdk import DAG, Asset, AssetAlias, BaseOperator, task

    if airflow.__version__.startswith("3.0."):
        from airflow.hooks.base import BaseHook
    else:
        from airflow.sdk import BaseHook

__all__ = [
    "DAG",
    "AirflowFailException",
    "AirflowSkipException",
    "Asset",
    "AssetAlias",
    "BaseHook",
    "BaseOperator",
    "EmptyOperator",
    "task",
]
