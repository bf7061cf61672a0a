"""Finds secrets in text and masks them. Each module knows one syntax, and yields the spans to mask."""

from pipeledger.model.redaction.keys import is_secret_name
from pipeledger.model.redaction.redactor import Redactor, split_digest, storable
from pipeledger.model.redaction.values import MASK
from pipeledger.model.redaction.variables import environment, watch_variables

__all__ = ["MASK", "Redactor", "environment", "is_secret_name", "split_digest", "storable", "watch_variables"]
