"""The sensor that runs a tick on each poke, and a DAG that keeps it running."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from pipeledger.config.loading import is_disabled
from pipeledger.model.times import utc_now
from pipeledger.recorder.never_raises import never_raises
from pipeledger_airflow.dags import IGNORE_TAG
from pipeledger_airflow.process import open_channel, recorder
from pipeledger_airflow.versions import UNSUPPORTED, authoring_class

if TYPE_CHECKING:
    from airflow.sdk import DAG, BaseSensorOperator
else:
    DAG, BaseSensorOperator = authoring_class("DAG"), authoring_class("BaseSensorOperator")


class FreshnessSlaSensor(BaseSensorOperator):
    """Judges every SLA and sends the alerts on each poke, and holds no worker slot in between.

    It succeeds once its DAG run has lasted `watch_for`. Neither a breach nor a dead store fails it.
    """

    def __init__(self, *, watch_for: timedelta = timedelta(hours=1), **kwargs: Any) -> None:
        defaults: dict[str, Any] = {"mode": "reschedule", "poke_interval": 60}
        super().__init__(**defaults | kwargs)
        self.watch_for = watch_for

    def poke(self, context: Any) -> bool:
        # Where no run is recorded, a tick would call every SLA breached.
        if not (is_disabled() or UNSUPPORTED):
            with never_raises("airflow_sensor", recorder), open_channel() as channel:
                tick = channel.tick()
                self.log.info("%s of %s SLAs are breached. Sent %s alerts.", tick.breached, tick.slas, tick.sent)
        return bool(utc_now() - context["dag_run"].start_date >= self.watch_for)


def sla_monitor_dag(
    dag_id: str = "pipeledger_sla_monitor",
    *,
    every: timedelta = timedelta(minutes=1),
    tags: Iterable[str] = (),
    **sensor_arguments: Any,
) -> DAG:
    """Return a DAG that checks the SLAs at this interval for ever. Its own runs are not recorded.

    Other arguments, such as `pool`, `queue` or `priority_weight`, go to the sensor.
    """
    with DAG(
        dag_id,
        description="Checks freshness SLAs and sends pipeledger's alerts.",
        # Each run ends after an hour, so that its log and its reschedules stay small.
        schedule="@continuous",
        start_date=datetime(2024, 1, 1, tzinfo=UTC),
        catchup=False,
        max_active_runs=1,
        is_paused_upon_creation=False,
        tags=[IGNORE_TAG, *tags],
    ) as dag:
        # It must get a slot when the cluster is full, since that is when pipelines are late.
        defaults: dict[str, Any] = {
            "task_id": "check_slas",
            "poke_interval": every.total_seconds(),
            "priority_weight": 10_000,
        }
        FreshnessSlaSensor(**defaults | sensor_arguments)
    return dag
