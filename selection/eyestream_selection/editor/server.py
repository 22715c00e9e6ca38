"""`eyestream label`. Only this machine can connect, and only a page that knows the secret address can use it."""

import contextlib
import secrets
import socket
from collections.abc import Callable
from pathlib import Path

import numpy as np
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from eyestream.errors import EyestreamError, describe
from eyestream.inference.roles import Naming
from eyestream.pipeline.settings import PathLike
from eyestream_selection.editor.frames import Frames
from eyestream_selection.project import Project, as_png, read_picture

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def label(
    project: PathLike, *, port: int = 0, naming: Naming | None = None, on_ready: Callable[[str], None] = print
) -> None:
    """Serve the editor for a project until Ctrl-C. `on_ready` is told its address."""
    frames, secret = Frames(Project.open(project), naming), secrets.token_urlsafe(16)
    with socket.create_server(("127.0.0.1", port)) as listener, contextlib.suppress(KeyboardInterrupt):
        on_ready(f"http://127.0.0.1:{listener.getsockname()[1]}/{secret}/")
        uvicorn.Server(uvicorn.Config(_application(frames, secret), log_level="error")).run([listener])


def _application(frames: Frames, secret: str) -> Starlette:
    def number(request: Request) -> int:
        if (asked := int(request.path_params["number"])) >= len(frames.images):
            raise HTTPException(404)
        return asked

    def picture(request: Request) -> Response:
        return Response(as_png(read_picture(frames.images[number(request)], colour=True)), media_type="image/png")

    async def accept(request: Request) -> Response:
        await run_in_threadpool(frames.accept, number(request), np.array(await request.json(), float))
        return Response(status_code=204)

    routes = [
        Route("/frames", lambda _: JSONResponse(frames.overview())),
        Route("/frames/{number:int}", lambda request: JSONResponse(frames.frame(number(request)))),
        Route("/frames/{number:int}/picture", picture),
        Route("/frames/{number:int}/label", accept, methods=["PUT"]),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True)),
    ]
    guards = [
        Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"]),
        Middleware(BaseHTTPMiddleware, dispatch=_own_page_only),
    ]
    failures = dict.fromkeys((EyestreamError, OSError, ValueError, TypeError), _explain)
    return Starlette(routes=[Mount(f"/{secret}", routes=routes)], middleware=guards, exception_handlers=failures)


async def _own_page_only(request: Request, call_next: RequestResponseEndpoint) -> Response:
    own = f"http://{request.headers['host']}"
    if request.headers.get("origin", own) != own:
        return PlainTextResponse("Other sites cannot use the editor", 403)
    response = await call_next(request)
    response.headers.update(_HEADERS)
    return response


def _explain(_: Request, error: Exception) -> Response:
    return PlainTextResponse(describe(error), 400)
