"""Opens the lake for a maintenance command, when --db names one."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from pipeledger.config.settings import Options
from pipeledger.lake.locations import is_lake
from pipeledger.model.errors import ConfigError

if TYPE_CHECKING:
    from pipeledger.lakehouse import Lake


class EngineName(StrEnum):
    DELTA = "delta"
    SPARK = "spark"


LakeEngine = Annotated[
    EngineName | None, typer.Option("--engine", help="For --db delta://PATH. Default: delta, which is delta-rs.")
]
SparkUrl = Annotated[
    str | None, typer.Option("--spark-url", metavar="URL", envvar="SPARK_REMOTE", help="Spark Connect: sc://HOST:PORT.")
]


@contextmanager
def open_lake(options: Options, engine: EngineName | None, spark_url: str | None) -> Iterator["Lake | None"]:
    """Yield the lake, or None if the store is a database."""
    if not (options.url and is_lake(options.url)):
        if engine:
            raise ConfigError("--engine is for a lake. Name one with --db delta://PATH.")
        yield None
        return
    from pipeledger.lake.opening import spark_session
    from pipeledger.lakehouse import Lake

    with ExitStack() as stack:
        spark = stack.enter_context(spark_session(spark_url)) if engine == EngineName.SPARK else None
        yield Lake(options.url, spark=spark)
