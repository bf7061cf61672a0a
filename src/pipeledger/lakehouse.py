"""Upkeep of a ledger that is kept as Delta tables, through delta-rs or the caller's SparkSession."""

from collections.abc import Mapping
from datetime import date, timedelta
from typing import Any

from pipeledger.common.batching import chunks
from pipeledger.lake import retention, summaries
from pipeledger.lake.declarations import load_pipelines
from pipeledger.lake.engine import Engine
from pipeledger.lake.locations import lake_path
from pipeledger.lake.opening import delta_lake, spark_lake
from pipeledger.lake.spark_views import view_statements
from pipeledger.model.errors import ConfigError, StoreMissingError, did_you_mean
from pipeledger.model.results import Difference, RebuildResult
from pipeledger.model.times import EPOCH, utc_now

__all__ = ["Difference", "Lake", "RebuildResult"]


class Lake:
    """`path` is the folder that `pipeledger sync` or the `delta` provider writes to."""

    def __init__(self, path: str, *, spark: Any = None, storage_options: Mapping[str, str] | None = None) -> None:
        self._path, self._spark = str(path), spark
        self._engine: Engine = (
            delta_lake(self._path, storage_options) if spark is None else spark_lake(self._path, spark)
        )
        if not self._engine.exists():
            raise StoreMissingError(
                f"There is no ledger at {self._engine.label}, or this engine cannot read Delta tables there."
            )

    def rebuild_summaries(
        self,
        since: date = EPOCH.date(),  # noqa: B008 (a date is immutable)
        *,
        pipeline: str | None = None,
        project: str | None = None,
        max_age_minutes: int = 60,
    ) -> RebuildResult:
        """Recompute the derived tables from the facts. Claims older than `max_age_minutes` are taken over."""
        lifetime = timedelta(minutes=max_age_minutes)
        results = [
            summaries.rebuild(self._engine, batch, utc_now(), max(since, EPOCH.date()), lifetime)
            for batch in chunks(self._keys(pipeline, project), summaries.BATCH)
        ]
        return RebuildResult(sum(one.runs for one in results), sum(one.live_claims for one in results))

    def verify(self, *, pipeline: str | None = None, project: str | None = None) -> list[Difference]:
        """Return where the derived tables differ from the facts."""
        batches = chunks(self._keys(pipeline, project), summaries.BATCH)
        return [one for batch in batches for one in summaries.verify(self._engine, batch, utc_now())]

    def cleanup(self, *, dry_run: bool = False, trust_clock: bool = False) -> dict[str, int]:
        """Delete what is past its retention, and return the count for each table.

        Over a week in which the lake was not used counts only once `trust_clock` has confirmed the date.
        """
        return retention.clean_up(self._engine, utc_now(), dry_run=dry_run, trust_clock=trust_clock)

    def create_views(self, schema: str | None = None) -> None:
        """Create the tables' and reports' views in a schema, which becomes the current one, or for the session."""
        if self._spark is None:
            raise ConfigError("Views need Spark. Write Lake(path, spark=spark).")
        for statement in view_statements(lake_path(self._path, is_local=False), schema):
            self._spark.sql(statement)

    def _keys(self, name: str | None, project: str | None) -> list[str]:
        """Return the keys of the pipelines that have this name and project."""
        ids = {key: one.id for key, one in load_pipelines(self._engine).items()}
        keys = sorted(key for key, one in ids.items() if project in (None, one.project))
        named = [key for key in keys if name in (None, ids[key].name)]
        if name is not None and not named:
            hint = did_you_mean(name, [ids[key].name for key in keys])
            raise ConfigError(f'There is no pipeline "{name}" in {self._engine.label}.{hint}')
        return named
