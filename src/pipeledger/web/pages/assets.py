from fastapi import APIRouter, HTTPException, Response

from pipeledger.web.rendering import ASSETS, asset

router = APIRouter()


@router.get("/static/{name}")
async def static_file(name: str) -> Response:
    if name not in ASSETS:
        raise HTTPException(404)
    # Pages ask for these with a digest in the query.
    return Response(asset(name), headers={"Cache-Control": "private, max-age=86400"}, media_type=ASSETS[name])
