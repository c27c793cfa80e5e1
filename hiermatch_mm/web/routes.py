"""The page's files, its photos, and its calls, by address."""

import mimetypes
from functools import lru_cache
from pathlib import Path
from typing import Literal

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.images.decode import BadImageError, as_jpeg
from hiermatch_mm.web.calls import Calls

_SIDES = {"small": 320, "large": 1600, "full": 6000}


def make_app(calls: Calls, images: list[str], token: str) -> FastAPI:
    mimetypes.add_type("text/javascript", ".js")  # the registry of Windows may say otherwise
    app = FastAPI(openapi_url=None)
    for name in (name for name in vars(Calls) if not name.startswith("_")):
        app.post(f"/{token}/api/{name}", response_model=None)(getattr(calls, name))
    thumbnail = lru_cache(4096)(as_jpeg)

    @app.get(f"/{token}/photos/{{row}}/{{size}}")
    def photo(row: int, size: Literal["small", "large", "full"]) -> Response:
        if not 0 <= row < len(images):
            return Response(status_code=404)
        try:
            content = (thumbnail if size == "small" else as_jpeg)(images[row], _SIDES[size])
        except BadImageError as error:
            return Response(error.cause, 404, media_type="text/plain")
        return Response(content, headers={"Cache-Control": "private, max-age=3600"}, media_type="image/jpeg")

    @app.exception_handler(HierMatchError)
    def refuse(request: Request, error: HierMatchError) -> Response:
        return JSONResponse({"error": str(error).encode(errors="replace").decode()}, 409)

    app.mount(f"/{token}", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app
