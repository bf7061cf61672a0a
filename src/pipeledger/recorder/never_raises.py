"""The one broad `except` between pipeledger and the pipeline that it watches."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from pipeledger.recorder.recorder import Recorder, logger


@contextmanager
def never_raises(component: str, recorder: Callable[[], Recorder]) -> Iterator[None]:
    """Turn any exception into a warning. Works as a decorator too."""
    try:
        yield
    except Exception as error:
        try:
            recorder().warn(component, error)
        except Exception:
            # With no recorder there is no redaction, so the message stays out of the log.
            with suppress(Exception):
                logger.warning("pipeledger: %s failed with %s", component, type(error).__name__)
