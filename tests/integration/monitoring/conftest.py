import pytest

from tests.support.daily_runs import Loads
from tests.support.webhook import Webhook


class Chat(Webhook):
    @property
    def to(self):
        return self.url.replace("http:", "json:")

    def titles(self):
        return [body["title"] for body in self.bodies]

    def texts(self):
        return [body["message"] for body in self.bodies]


@pytest.fixture
def chat():
    """A destination that people read, which gets each message as Apprise's plain title and text."""
    with Chat() as server:
        yield server


@pytest.fixture
def loads(clock):
    return Loads(clock)
