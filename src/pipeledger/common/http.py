from typing import Any
from urllib.request import HTTPRedirectHandler


class NoRedirects(HTTPRedirectHandler):
    """A redirect would take a token elsewhere, and turn a delivery into a GET that seems to succeed."""

    def redirect_request(self, *_: Any) -> None:
        return None
