"""The recorder and the channel of the store that the environment names."""

from contextlib import closing

from pipeledger.config.loading import load_valid_settings
from pipeledger.config.settings import Options
from pipeledger.delivery.channel import Channel
from pipeledger.recorder.recorder import Recorder


def recorder():
    return Recorder(load_valid_settings(Options()))


def channel():
    return closing(Channel(recorder()))
