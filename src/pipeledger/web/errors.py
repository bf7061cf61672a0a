"""Turns an error into a page for a browser, and into JSON for anything else."""

from http import HTTPStatus
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.exceptions import HTTPException

from pipeledger.model.errors import PipeledgerError, StoreUnavailableError
from pipeledger.web import stored_token
from pipeledger.web.forms import is_form
from pipeledger.web.middleware import own_path
from pipeledger.web.rendering import bare_page

EXPECTED = (HTTPException, RequestValidationError, PipeledgerError)


def error_response(request: Request, error: Exception) -> Response:
    http_error = _as_http_error(error)
    is_posted = is_form(request.method, own_path(request))
    wants_html = "text/html" in request.headers.get("accept", "") and (request.method == "GET" or is_posted)
    if not wants_html or own_path(request).startswith("/api/"):
        detail = http_error.detail.encode(errors="replace").decode()
        return JSONResponse({"detail": detail}, http_error.status_code, http_error.headers)
    if http_error.status_code == HTTPStatus.UNAUTHORIZED and is_posted:
        # Signing in would lead back to the page as if the form had been taken.
        http_error = HTTPException(401, "You are signed out, so nothing was done. Sign in, and try again.")
    elif http_error.status_code == HTTPStatus.UNAUTHORIZED:
        wanted = request.url.path + (f"?{request.url.query}" if request.url.query else "")
        sign_in = f"{request.app.state.sign_in_url}?{urlencode({'next': wanted})}"
        if isinstance(error, stored_token.TokenNotSentError):
            values = {"sign_in": sign_in, "cookie": stored_token.COOKIE}
            return bare_page(request, "stored_token.html", HTTPStatus.UNAUTHORIZED, stored_token.SCRIPT, **values)
        return RedirectResponse(sign_in, 303)
    status = HTTPStatus(http_error.status_code)
    title = "Check the address" if status == HTTPStatus.UNPROCESSABLE_ENTITY else status.phrase
    return bare_page(request, "error.html", status, title=title, message=http_error.detail)


def _as_http_error(error: Exception) -> HTTPException:
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, RequestValidationError):
        # The value is left out, since it may be huge or secret.
        problems = (f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}." for problem in error.errors()[:10])
        return HTTPException(422, " ".join(problems))
    if isinstance(error, StoreUnavailableError):
        return HTTPException(503, str(error), {"Retry-After": "5"})
    return HTTPException(409, str(error))
