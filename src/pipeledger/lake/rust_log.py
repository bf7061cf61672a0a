"""The log that delta-rs writes to stderr. It reads RUST_LOG once, when it is imported."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_datafusion_warnings() -> Iterator[None]:
    """deltalake 1.1 warns of one of its own internals for each file that it reads. The user's RUST_LOG wins."""
    if "RUST_LOG" in os.environ:
        yield
        return
    os.environ["RUST_LOG"] = "warn,datafusion_datasource_parquet::source=error"
    try:
        yield
    finally:
        os.environ.pop("RUST_LOG", None)
