"""Puts the routes, the page and the error handlers together."""

import importlib.metadata
from pathlib import Path
from typing import Any

import prometheus_client
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from dempt_jax.backends.interface import BackendError
from dempt_jax.errors import DemptError
from dempt_jax.server import api, deepl, deepl_glossaries, libretranslate
from dempt_jax.server.errors import Refusal
from dempt_jax.server.guard import Guard
from dempt_jax.server.metrics import Metrics, Timing
from dempt_jax.server.sharing import Cancelled
from dempt_jax.server.web import KEY, Server, describe, error_response

_PAGE = Path(__file__).parent / "page"
_POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'"


def make_app(server: Server) -> FastAPI:
    version, metrics = importlib.metadata.version("dempt-jax"), Metrics(server)
    # Swagger's files come with the package, and its validator is a host of its own.
    app = FastAPIOffline(
        title="dempt", version=version, redoc_url=None, swagger_ui_parameters={"validatorUrl": None}
    )
    app.state.server = server
    for module in (api, deepl, deepl_glossaries, libretranslate):
        app.include_router(module.router)
    app.mount("/page", StaticFiles(directory=_PAGE))

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_PAGE / "index.html", headers={"Content-Security-Policy": _POLICY})

    @app.get("/health", tags=["dempt"])
    async def health() -> dict[str, str]:
        """Answers 200 once the server is warm, and 503 before that and while it shuts down."""
        server.service.check_ready()
        return {"status": "ok"}

    @app.get("/metrics", tags=["dempt"], dependencies=[KEY])
    async def read_metrics() -> Response:
        text = prometheus_client.generate_latest(metrics.registry)
        return Response(text, media_type=prometheus_client.CONTENT_TYPE_LATEST)

    expected = DemptError, HTTPException, RequestValidationError, Cancelled, ClientDisconnect
    for kind in (*expected, Exception):
        app.add_exception_handler(kind, _answer_error)
    app.add_middleware(Guard, access=server.access, limits=server.service.limits)
    app.add_middleware(Timing, metrics=metrics)
    return app


async def _answer_error(request: Request, error: Any) -> Response:
    if isinstance(error, HTTPException):
        error = Refusal(error.status_code, error.detail)
    elif isinstance(error, RequestValidationError):
        error = DemptError(describe(error.errors()[0]))
    elif isinstance(error, Cancelled | ClientDisconnect):
        error = Refusal(503, "The translation was cancelled.")
    elif isinstance(error, BackendError):
        error = Refusal(502, str(error))
    elif not isinstance(error, DemptError):
        error = Refusal(500, "The server failed. Its log has the cause.")
    return error_response(request.url.path, error)
