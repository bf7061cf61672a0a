import re
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from pipeledger.web.access import User
from pipeledger.web.rendering import bare_page
from pipeledger.web.sessions import COOKIE, LIFETIME, end_session, new_cookie

router = APIRouter()
PATH = "/sign-in"
# Browsers read //host and /\host as another site.
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")


@router.get(PATH)
async def form(request: Request, wanted: Annotated[str, Query(alias="next")] = "") -> Response:
    if not request.app.state.guard.needs_token():
        return _redirect(request, wanted)
    return bare_page(request, "sign_in.html", wanted=wanted, problem=None)


@router.post(PATH)
async def sign_in(request: Request) -> Response:
    fields = dict(parse_qsl((await request.body()).decode(errors="replace")))
    secret, wanted = fields.get("token", ""), fields.get("next", "")
    guard = request.app.state.guard
    scopes = guard.scopes_of(secret) if guard.needs_token() else frozenset()
    if not User(scopes).has_scope("read"):
        problem = "That token lacks the read scope." if scopes else "This server does not know that token."
        return bare_page(request, "sign_in.html", 403, wanted=wanted, problem=problem)
    response = _redirect(request, wanted)
    response.set_cookie(
        COOKIE,
        new_cookie(secret),
        max_age=int(LIFETIME.total_seconds()),
        path=_home(request),
        secure=request.url.scheme == "https",
        httponly=True,
    )
    return response


@router.get("/sign-out")
def sign_out(request: Request) -> Response:
    if session := request.app.state.guard.session_of(request):
        end_session(request, session)
    response = RedirectResponse(request.app.state.sign_in_url, 303)
    response.delete_cookie(COOKIE, _home(request))
    return response


def _home(request: Request) -> str:
    return f"{request.scope.get('root_path', '')}/"


def _redirect(request: Request, wanted: str) -> Response:
    return RedirectResponse(wanted if _LOCAL_PATH.fullmatch(wanted) else _home(request), 303)
