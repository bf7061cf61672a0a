"""Signs in from a token that the host application keeps in the browser's storage, as Airflow 3.0 does.

A navigation sends no such token. So static/stored_token.js copies it to a cookie that lasts seconds, and renews
that while a page is open. Signing out of the host therefore signs out of these pages too.
"""

from fastapi import HTTPException

COOKIE = "pipeledger_stored_token"
SCRIPT = "stored_token.js"


class TokenNotSentError(HTTPException):
    """The request has no token, but the browser may hold one."""

    def __init__(self) -> None:
        super().__init__(401, "Sign in first.")
