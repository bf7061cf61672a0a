"""`rotating_file`: each record as a line of JSON in a file."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from pipeledger.providers import Delivery, Descriptor, ProviderContext, Record
from pipeledger.providers.builtin.line_files import append_lines
from pipeledger.providers.builtin.uniform import EVERYTHING, UniformProvider


class RotatingFileProvider(UniformProvider):
    descriptor = Descriptor(EVERYTHING, Delivery(batch_size=500, offline_buffering=True))

    def __init__(
        self,
        path: Path,
        max_mb: Annotated[float, Field(gt=0, le=1e6)] = 100,
        backups: Annotated[int, Field(ge=1, le=100_000)] = 5,
    ) -> None:
        self._path = path
        self._max_bytes, self._backups = max(1, int(max_mb * 1024 * 1024)), backups
        self._lines: list[str] = []

    async def start(self, context: ProviderContext) -> None:
        self._path = context.folder / self._path.expanduser()

    def emit(self, record: Record) -> None:
        self._lines.append(record.to_json())

    async def flush(self) -> None:
        lines, self._lines = self._lines, []
        append_lines(self._path, lines, self._max_bytes, self._backups)
