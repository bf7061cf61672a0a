"""An operator that sends OpenLineage events of its own."""

from datetime import UTC, datetime
from uuid import uuid4

from authoring import DAG, BaseOperator


class RunsAScript(BaseOperator):
    """Like BigQuery's operator, it sends an event for each child query when it is asked for its facets."""

    def execute(self, context):
        pass

    def get_openlineage_facets_on_complete(self, task_instance):
        from airflow.providers.openlineage.extractors import OperatorLineage
        from airflow.providers.openlineage.plugins.listener import get_openlineage_listener
        from openlineage.client.event_v2 import InputDataset, Job, OutputDataset, Run, RunEvent, RunState

        adapter = get_openlineage_listener().adapter
        for name, sender in {"adapter": adapter, "client": adapter.get_or_create_openlineage_client()}.items():
            job, now = Job("queries", f"through_the_{name}"), datetime.now(UTC).isoformat()
            sender.emit(RunEvent(eventType=RunState.COMPLETE, eventTime=now, run=Run(str(uuid4())), job=job))
        return OperatorLineage([InputDataset("bigquery", "p.raw.sales")], [OutputDataset("bigquery", "p.gold.sales")])


with DAG("script", schedule=None, start_date=datetime(2024, 1, 1, tzinfo=UTC)):
    RunsAScript(task_id="query")
