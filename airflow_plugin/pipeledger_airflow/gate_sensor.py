"""The sensor that stops downstream tasks after a bad write."""

import time
from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal

from pipeledger.config.loading import is_disabled
from pipeledger.model.errors import ConfigError
from pipeledger.model.gates import GateRequest, GateResult, parse_block_on
from pipeledger.model.times import utc_now
from pipeledger_airflow.process import open_channel
from pipeledger_airflow.versions import UNSUPPORTED, authoring_class

if TYPE_CHECKING:
    from airflow.sdk import BaseSensorOperator
    from airflow.sdk.exceptions import AirflowFailException
else:
    BaseSensorOperator = authoring_class("BaseSensorOperator")
    AirflowFailException = authoring_class("AirflowFailException")

_CHOICES = ("wait", "fail", "pass")
_STORE_SECONDS = 20
# Airflow 3 marks a task done before its hooks run, so a gate can start ahead of the writer's report.
_REPORT_SECONDS = 10


class DatasetGateSensor(BaseSensorOperator):
    """Fails, with no retry, if a dataset's latest write is a volume anomaly or lost or retyped a column.

    It waits while the dataset has no write, or none `within` that time. While the store is down it does
    what `on_store_down` says: "wait" until the sensor times out, "fail" or "pass".

    With `block_on=("suspect", "outdated")`, or one of those, it also fails if that write is in such a state.
    """

    template_fields = ("dataset",)

    def __init__(
        self,
        *,
        dataset: Any,
        within: timedelta | None = None,
        check_schema: bool = True,
        on_store_down: Literal["wait", "fail", "pass"] = "wait",
        block_on: str | Iterable[str] = (),
        **kwargs: Any,
    ) -> None:
        if on_store_down not in _CHOICES:
            raise ValueError(f'on_store_down is "{on_store_down}". Write one of: {", ".join(_CHOICES)}.')
        defaults: dict[str, Any] = {"mode": "reschedule", "poke_interval": 60, "timeout": 3_600}
        super().__init__(**defaults | kwargs)
        self.dataset = str(getattr(dataset, "uri", dataset))
        self.within = within
        self.check_schema = check_schema
        self.on_store_down = on_store_down
        self.block_on = parse_block_on(block_on)

    def poke(self, context: Any) -> bool:
        if is_disabled():
            self.log.warning("PIPELEDGER_DISABLED is set, so %s was not checked.", self.dataset)
            return True
        if UNSUPPORTED:
            self.log.warning("%s was not checked. %s", self.dataset, UNSUPPORTED)
            return True
        try:
            result = self._judge(context)
        except ConfigError as error:
            raise AirflowFailException(str(error)) from None
        action = self.on_store_down if result.verdict == "unavailable" else result.verdict
        message = result.message
        if result.verdict == "unavailable":
            message += f' The gate does as on_store_down="{action}" says.'
        if action in ("block", "fail"):
            raise AirflowFailException(message)
        self.log.info("%s", message)
        return action == "pass"

    def _judge(self, context: Any) -> GateResult:
        from pipeledger.delivery.gate import check_gate  # parsing a DAG file needs none of this

        request = GateRequest(self.dataset, check_schema=self.check_schema, block_on=self.block_on)
        of_this_run = replace(request, since=context["dag_run"].start_date)
        since = self.within and utc_now() - self.within
        give_up_at = time.monotonic() + _REPORT_SECONDS
        with open_channel("create") as channel:
            while time.monotonic() < give_up_at:
                result = check_gate(channel, of_this_run, _STORE_SECONDS)
                if result.verdict != "no_write":
                    return result
                time.sleep(0.5)
            return check_gate(channel, replace(request, since=since or None), _STORE_SECONDS)
