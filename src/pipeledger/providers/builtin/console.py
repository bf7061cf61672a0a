"""`json_console`: each record as a line of JSON on standard output or error."""

import sys
from typing import Literal

from pipeledger.providers import Delivery, Descriptor, Record
from pipeledger.providers.builtin.uniform import EVERYTHING, UniformProvider


class JsonConsoleProvider(UniformProvider):
    descriptor = Descriptor(EVERYTHING, Delivery(batch_size=200, flush_guarantee="none"))

    def __init__(self, stream: Literal["stdout", "stderr"] = "stdout") -> None:
        self._stream = stream

    def emit(self, record: Record) -> None:
        # Looked up each time, since the program may have redirected it.
        stream = getattr(sys, self._stream)
        stream.write(f"{record.to_json()}\n")
        stream.flush()
