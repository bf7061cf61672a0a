"""Opens a lake with the engine that is asked for, or raises an error that names the extra to install."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from pipeledger.lake.locations import lake_path
from pipeledger.model.errors import missing_extra

if TYPE_CHECKING:
    from pipeledger.lake.delta import DeltaLake
    from pipeledger.lake.spark import SparkLake


def delta_lake(location: str, storage_options: Mapping[str, str] | None = None) -> "DeltaLake":
    if not (find_spec("deltalake") and find_spec("pyarrow")):
        raise missing_extra("delta", "A Delta lake")
    from pipeledger.lake.delta import DeltaLake

    return DeltaLake(lake_path(location), storage_options)


def spark_lake(location: str, session: Any) -> "SparkLake":
    _require_spark()
    from pipeledger.lake.spark import SparkLake

    return SparkLake(session, lake_path(location, is_local=False))


@contextmanager
def spark_session(url: str | None) -> Iterator[Any]:
    """Connect to a Spark Connect server, or else take the session that spark-submit has set up."""
    _require_spark()
    from pyspark.sql import SparkSession

    session = SparkSession.builder.remote(url).create() if url else SparkSession.builder.getOrCreate()
    try:
        yield session
    finally:
        if url:
            session.stop()


def _require_spark() -> None:
    if not (find_spec("pyspark") and find_spec("pyarrow")):
        raise missing_extra("spark", "The Spark engine")
