"""The interface that a provider implements, and the settings that it declares."""

from dataclasses import dataclass, field, replace
from enum import Flag, auto
from pathlib import Path
from typing import Any, Literal, Protocol, Self, get_args, runtime_checkable

from pipeledger.model.errors import PipeledgerError
from pipeledger.providers.records import EventRecord, LogRecord, MetricRecord

Mode = Literal["best_effort", "durable"]
FlushGuarantee = Literal["none", "on_emit", "on_flush"]
Backpressure = Literal["drop_oldest", "drop_newest", "buffer"]


class RecordRejectedError(PipeledgerError):
    """Raised by a provider whose backend will never accept this record. A retry cannot help."""


class Capability(Flag):
    """Combine these with `|`. A provider is sent only what it declares."""

    LOGS = auto()
    METRICS = auto()
    TRACES = auto()
    LIFECYCLE_EVENTS = auto()
    DURABLE_RUN_HISTORY = auto()
    LINEAGE = auto()
    BATCHING = auto()


#: A provider with any of these receives the starts and ends of runs, and the ends of attempts.
EVENTS = Capability.TRACES | Capability.LIFECYCLE_EVENTS | Capability.DURABLE_RUN_HISTORY | Capability.LINEAGE
_DURABLE: dict[str, Any] = {"mode": "durable", "backpressure": "buffer", "offline_buffering": True}


@dataclass(frozen=True, kw_only=True)
class Delivery:
    """A provider's delivery settings: batching, retries and backpressure."""

    mode: Mode = "best_effort"
    #: The most records between two calls of `flush`.
    batch_size: int = 1
    #: When the backend has a record: once its `emit_*` has returned, or once the next `flush` has.
    flush_guarantee: FlushGuarantee = "on_flush"
    #: What happens once `max_waiting` records wait. `buffer` keeps them all.
    backpressure: Backpressure = "drop_oldest"
    max_waiting: int = 50_000
    #: The limit on `record.to_json()`, in bytes.
    max_record_bytes: int | None = None
    #: Records that still fail after their retries wait for the backend to return. Otherwise they are dropped.
    offline_buffering: bool = False
    retries: int = 2
    #: The limit on each call.
    timeout_seconds: float = 30.0

    @classmethod
    def durable(cls, **settings: Any) -> Self:
        """Return a delivery that drops no record. `settings` are the other fields."""
        return cls(**(_DURABLE | settings))

    def __post_init__(self) -> None:
        for name, kind in (("mode", Mode), ("flush_guarantee", FlushGuarantee), ("backpressure", Backpressure)):
            if getattr(self, name) not in get_args(kind):
                raise ValueError(f"{name} must be one of: {', '.join(get_args(kind))}.")
        for name in ("batch_size", "max_waiting", "max_record_bytes", "timeout_seconds"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise ValueError(f"{name} must be above 0.")
        if not 0 <= self.retries <= 10:
            raise ValueError("retries must be from 0 to 10. To keep trying, set offline_buffering.")
        if self.mode == "best_effort" and self.backpressure == "buffer":
            raise ValueError('best-effort delivery needs a bound: backpressure "drop_oldest" or "drop_newest".')
        if self.mode == "durable" and self.flush_guarantee == "none":
            raise ValueError("it cannot be durable, since it never confirms that a record has arrived.")
        if self.mode == "durable" and not (self.backpressure == "buffer" and self.offline_buffering):
            raise ValueError("durable delivery drops nothing. Write Delivery.durable(...).")


@dataclass(frozen=True)
class Descriptor:
    capabilities: Capability
    delivery: Delivery = Delivery()

    def __post_init__(self) -> None:
        if not isinstance(self.capabilities, Capability) or not self.capabilities & ~Capability.BATCHING:
            raise ValueError("capabilities must say what to send, like Capability.LOGS | Capability.METRICS.")
        if self.delivery.batch_size > 1 and Capability.BATCHING not in self.capabilities:
            raise ValueError("a batch_size above 1 needs Capability.BATCHING.")
        if Capability.DURABLE_RUN_HISTORY in self.capabilities and self.delivery.mode != "durable":
            raise ValueError("it keeps run history, so its delivery must be durable.")


def in_mode(descriptor: Descriptor, mode: str | None) -> Descriptor:
    """Apply the config's `delivery` mode. Raise ValueError if the provider cannot support it."""
    if mode in (None, descriptor.delivery.mode):
        return descriptor
    changes = _DURABLE if mode == "durable" else {"mode": mode, "backpressure": "drop_oldest"}
    return replace(descriptor, delivery=replace(descriptor.delivery, **changes))


@dataclass(frozen=True, kw_only=True)
class ProviderContext:
    #: The provider's name in the config.
    name: str
    project: str
    environment: str
    #: The config file's folder, for relative paths.
    folder: Path
    #: Identifies the store that the records come from, without its login.
    store_id: str
    # For the built-in providers that copy declarations too.
    _store: Any = field(default=None, repr=False, compare=False)


@runtime_checkable
class ObservabilityProvider(Protocol):
    """A destination. Subclass it to inherit methods that do nothing, or just have the same members.

    The config's options are the constructor's keyword arguments; it must do no I/O. The methods are called
    one at a time, on an event loop and a thread that are this provider's alone, so they may block.
    Raise when the backend fails, and do not retry: the dispatcher does.
    """

    descriptor: Descriptor

    async def start(self, context: ProviderContext) -> None:
        """Prepare the provider. It is called before the first record, and again if it raised."""
        return

    async def emit_event(self, record: EventRecord) -> str | None:
        """Send or buffer an event. Return an http(s) link to the run in the backend, or None."""
        return None

    async def emit_log(self, record: LogRecord) -> None:
        return

    async def emit_metric(self, record: MetricRecord) -> None:
        return

    async def flush(self) -> None:
        """Send what is buffered, and empty the buffer even on failure: those records are retried."""
        return

    async def close(self) -> None:
        return
