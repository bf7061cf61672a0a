"""The pages, asked for in the test's own process, and read as a person would."""

import asyncio
import html
import re
from contextlib import contextmanager

import httpx

from pipeledger.web.access import User
from pipeledger.web.app import pages_app
from tests.support.past_runs import open_channel

ADMIN = User(frozenset(["read"]))


class Html:
    def __init__(self, markup, get):
        self.markup, self._get = markup, get

    @property
    def text(self):
        bare = re.sub(r"<[^>]*>", " ", self.markup.replace("<wbr>", ""))
        return " ".join(html.unescape(bare).split())

    def __contains__(self, words):
        return words in self.text

    def __repr__(self):
        return self.text[:3_000]

    def part(self, element_id):
        """Return the element with this id, which holds none of its own kind."""
        found = re.search(rf'<(\w+)[^>]* id="{element_id}".*?</\1>', self.markup, re.DOTALL)
        assert found, f"The page has no #{element_id}: {self.text}"
        return Html(found[0], self._get)

    def all(self, tag):
        return [Html(one, self._get) for one in re.findall(rf"<{tag}\b.*?</{tag}>", self.markup, re.DOTALL)]

    def texts(self, tag):
        return [one.text for one in self.all(tag)]

    def address(self, words):
        [first, *_] = [one for one in self.all("a") if words in one]
        return html.unescape(re.search('href="([^"]*)"', first.markup)[1])

    def follow(self, words):
        return self._get(self.address(words))


@contextmanager
def reading(user=ADMIN):
    """Yield a function that returns the page at a path."""

    async def guard(_):
        return user

    async def fetch(path):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://airflow") as client:
            return await client.get(path)

    def get(path, status=200):
        answer = asyncio.run(fetch(path))
        assert answer.status_code == status, answer.text
        return Html(answer.text, get)

    with open_channel() as channel:
        app = pages_app(lambda: channel, guard, "/login")
        yield get
