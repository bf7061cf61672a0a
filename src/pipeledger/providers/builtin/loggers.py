"""`logging`: each record as a message to a Python logger."""

import logging

from pipeledger.providers import Delivery, Descriptor, Record
from pipeledger.providers.builtin.log_lines import level_of, log_line
from pipeledger.providers.builtin.uniform import EVERYTHING, UniformProvider


class LoggingProvider(UniformProvider):
    descriptor = Descriptor(EVERYTHING, Delivery(batch_size=200, flush_guarantee="none"))

    def __init__(self, logger: str = "pipeledger.records") -> None:
        self._logger = logging.getLogger(logger)

    def emit(self, record: Record) -> None:
        level = logging.getLevelNamesMapping()[level_of(record).upper()]
        extra = {"pipeledger": record.to_dict()}
        self._logger.log(level, "%s [run %s]", log_line(record), record.run.run_id, extra=extra)
