"""Providers that a config can name by their dotted path."""

import threading

from pipeledger.providers import Delivery, Descriptor
from pipeledger.providers.builtin.uniform import EVERYTHING, UniformProvider

release = threading.Event()


class Hanging(UniformProvider):
    descriptor = Descriptor(EVERYTHING, Delivery(max_waiting=10))

    def emit(self, record):
        release.wait()
