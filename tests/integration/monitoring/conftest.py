import pytest
from apprise.plugins.slack import NotifySlack

from tests.support.webhook import Webhook


class Slack(Webhook):
    to = "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ"

    def titles(self):
        return [body["attachments"][0]["title"] for body in self.bodies]


@pytest.fixture
def slack(monkeypatch):
    """A chat destination, as Apprise sends to it."""
    with Slack() as server:
        monkeypatch.setattr(NotifySlack, "webhook_url", server.url)
        yield server
