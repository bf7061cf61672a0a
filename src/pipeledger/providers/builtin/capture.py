"""`capture`: keeps records in memory, for users' tests."""

from pipeledger.providers import Delivery, Descriptor, ProviderContext, Record
from pipeledger.providers.builtin.uniform import EVERYTHING, UniformProvider

_captured: dict[str, list[Record]] = {}


def captured(name: str = "capture") -> list[Record]:
    """Return the list that the capture provider of that name appends to. Clear it between tests."""
    return _captured.setdefault(name, [])


class CaptureProvider(UniformProvider):
    descriptor = Descriptor(EVERYTHING, Delivery(batch_size=200, flush_guarantee="none"))

    async def start(self, context: ProviderContext) -> None:
        self._name = context.name

    def emit(self, record: Record) -> None:
        captured(self._name).append(record)
