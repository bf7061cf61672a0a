"""Turns an error into a page for a browser, and into JSON for anything else."""

from http import HTTPStatus
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.exceptions import HTTPException

from pipeledger.model.errors import PipeledgerError, StoreUnavailableError
from pipeledger.web.middleware import own_path
from pipeledger.web.rendering import bare_page

EXPECTED = (HTTPException, RequestValidationError, PipeledgerError)


def refuse(request: Request, error: Exception) -> Response:
    refusal = _as_refusal(error)
    is_for_a_person = "text/html" in request.headers.get("accept", "") and request.method == "GET"
    if not is_for_a_person or own_path(request).startswith("/api/"):
        detail = refusal.detail.encode(errors="replace").decode()
        return JSONResponse({"detail": detail}, refusal.status_code, refusal.headers)
    if refusal.status_code == HTTPStatus.UNAUTHORIZED:
        wanted = request.url.path + (f"?{request.url.query}" if request.url.query else "")
        return RedirectResponse(f"{request.app.state.sign_in_url}?{urlencode({'next': wanted})}", 303)
    status = HTTPStatus(refusal.status_code)
    return bare_page(request, "refusal.html", status, title=status.phrase, message=refusal.detail)


def _as_refusal(error: Exception) -> HTTPException:
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, RequestValidationError):
        # The value is left out, since it may be huge or secret.
        problems = (f"{'.'.join(map(str, one['loc']))}: {one['msg']}." for one in error.errors()[:10])
        return HTTPException(422, " ".join(problems))
    if isinstance(error, StoreUnavailableError):
        return HTTPException(503, str(error), {"Retry-After": "5"})
    return HTTPException(409, str(error))
