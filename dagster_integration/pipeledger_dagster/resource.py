"""The Dagster resource: it locates the ledger, and lets an op report to it and query it."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any

import dagster as dg
from pydantic import Field, PrivateAttr

from pipeledger.config.loading import is_disabled, load_settings
from pipeledger.config.settings import Options
from pipeledger.config.variables import expand
from pipeledger.model.errors import ConfigError
from pipeledger.model.ids import PipelineId, RunKey
from pipeledger.model.redaction import Redactor
from pipeledger.recorder.never_raises import never_raises
from pipeledger.recorder.node import Location, Node
from pipeledger.recorder.recorder import Recorder, logger
from pipeledger_dagster import storage
from pipeledger_dagster.op_reports import OpReports
from pipeledger_dagster.plans import split_step_key

if TYPE_CHECKING:
    from pipeledger.model.results import SlaStatus

RESOURCE_KEY = "pipeledger"


class PipeledgerResource(dg.ConfigurableResource["PipeledgerResource"]):
    """Names the ledger that the sensors write. Inside an op it reports datasets and metrics.

    What is left unset comes from the PIPELEDGER_* variables and the config file.
    """

    url: str | None = Field(default=None, description="The store's URL.")
    config: str | None = Field(default=None, description="The path of pipeledger.yaml.")
    env: str | None = Field(default=None, description="The entry of the config's `environments` to use.")
    dagster_url: str | None = Field(default=None, description="The address of Dagster's UI, for links.")
    project_per_location: bool = Field(default=False, description="Make each code location a project.")
    webserver_url: str | None = Field(
        default=None, description='Where to ask which code locations fail to load, if not at dagster_url; or "none".'
    )
    show_slas: bool = Field(default=True, description="Show each asset's SLA state among its events in Dagster.")

    _reports: OpReports | None = PrivateAttr(default=None)

    def __init__(self, **settings: Any) -> None:
        # Dagster fails a run whose resource names an unset variable. Written as ${NAME}, a variable is read
        # only when its value is needed, and a worker needs none of them.
        names = {key: value.env_var_name for key, value in settings.items() if isinstance(value, dg.EnvVar)}
        super().__init__(**settings | {key: f"${{{name}}}" for key, name in names.items()})

    def setup_for_execution(self, context: dg.InitResourceContext) -> None:
        if context.run is not None and not is_disabled():
            self._reports = OpReports(cache(self._redactor))

    def teardown_after_execution(self, context: dg.InitResourceContext) -> None:
        if self._reports:
            with never_raises("dagster_resource", self._recorder):
                self._reports.flush()

    def input(self, dataset: str) -> None:
        """Report that this step read a dataset, given by name or URI."""
        self._report(lambda node: node.input(dataset))

    def output(
        self,
        dataset: str,
        *,
        rows: int | None = None,
        columns: Mapping[str, object] | Iterable[str] | None = None,
        byte_count: int | None = None,
        partition: str | None = None,
    ) -> None:
        """Report that this step wrote a dataset. It counts once the step has succeeded."""
        self._report(
            lambda node: node.output(dataset, rows=rows, columns=columns, byte_count=byte_count, partition=partition)
        )

    def check(
        self,
        dataset: str,
        name: str,
        passed: bool,
        *,
        severity: str = "error",
        detail: str | None = None,
        partition: str | None = None,
    ) -> None:
        """Report the result of a data check, which does not fail the step. Severity is "error" or "warning"."""
        self._report(
            lambda node: node.check(dataset, name, passed, severity=severity, detail=detail, partition=partition)
        )

    def dbt(self, path: str | os.PathLike[str] = ".", *, namespace: str | None = None) -> None:
        """Report the models and tests that dbt has run in this step, from its project or target folder.

        Call it after each dbt command, even one that failed. `namespace` replaces the server of dbt's profile.
        """
        self._in_op(lambda reports, context: reports.add_dbt(context, path, namespace))

    def metric(self, name: str, value: float | str | bool | None) -> None:
        """Record a number, a string or a flag for this attempt."""
        self._report(lambda node: node.metric(name, value))

    def log(self, message: str, level: str = "info", **fields: object) -> None:
        """Record a log line for this attempt, to be sent to the providers."""
        self._report(lambda node: node.log(message, level, **fields))

    def trace_context(self) -> dict[str, str]:
        """Return the W3C headers that make a span a child of this attempt's. Outside an op there are none."""
        return Node(_locate).trace_context() if self._reports else {}

    def freshness(self, at: datetime | None = None) -> "list[SlaStatus]":
        """Judge every SLA now or at a given time, soonest due first. Raise if the store is down."""
        from pipeledger.ledger import Ledger  # most steps never need the store's code

        options = options_of(self)
        with Ledger(options.url, config=options.config, env=options.env) as ledger:
            return ledger.freshness(at)

    def _report(self, report: Callable[[Node], None]) -> None:
        self._in_op(lambda reports, context: reports.add(context, report))

    def _in_op(self, work: Callable[[OpReports, dg.OpExecutionContext], None]) -> None:
        if self._reports is None:
            return
        with never_raises("dagster_resource", self._recorder):
            try:
                context = dg.OpExecutionContext.get()
            except dg.DagsterInvariantViolationError:
                logger.warning("pipeledger: a report was skipped. Make it from the op's own thread.")
            else:
                work(self._reports, context)

    def _recorder(self) -> Recorder:
        return Recorder(load_settings(options_of(self)))

    def _redactor(self) -> Redactor:
        # The sensor redacts again, with its own config, before anything is stored or sent.
        with suppress(ConfigError, OSError):
            options = Options(config=setting_of(self, "config"), env=setting_of(self, "env"))
            return Redactor(load_settings(options, remember=False).file.redact)
        return Redactor()


def _locate() -> Location:
    context = dg.OpExecutionContext.get()
    name, map_key = split_step_key(storage.step_key_of(context))
    return RunKey(PipelineId(""), "dagster", context.run.run_id), name, context.retry_number + 1, map_key


def setting_of(resource: PipeledgerResource, name: str) -> str | None:
    """Return a setting with its variables expanded. Raise ConfigError if one is not set."""
    text = getattr(resource, name)
    return expand(text, f"PipeledgerResource's {name}") if text else None


def options_of(resource: PipeledgerResource) -> Options:
    return Options(*(setting_of(resource, name) for name in ("url", "config", "env")))
