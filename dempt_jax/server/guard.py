"""Turns away other sites' pages and oversized requests, before any route sees them."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dempt_jax.server.errors import Refusal
from dempt_jax.server.settings import Access, Limits, as_address
from dempt_jax.server.web import error_response

_UPLOADS = "/translate_file", "/v2/document", "/api/documents"
#: A link on another site may lead to these.
_PAGES = "/", "/docs"
#: Room for the other fields of an upload's form.
_FORM_BYTES = 16 << 10
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    """ASGI middleware that checks a request's host, origin and size, and hardens each answer."""

    def __init__(self, app: ASGIApp, access: Access, limits: Limits) -> None:
        self._app, self._access, self._limits = app, access, limits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, headers, received = scope["path"], Headers(scope=scope), 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            self._check_size(path, received)
            return message

        async def hardened(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        try:
            if path != "/health":
                self._check_host(headers.get("host", ""))
                _check_origin(scope["method"], path, headers)
            self._check_size(path, int(headers.get("content-length", 0)))
        except Refusal as refusal:
            await error_response(path, refusal)(scope, receive, hardened)
        else:
            await self._app(scope, counted, hardened)

    def _check_host(self, host: str) -> None:
        """Stops a site that points its own name at this server. A key stops that by itself."""
        name = host.rpartition(":")[0] if ":" in host.rpartition("]")[2] else host
        name = name.strip("[]").lower()
        if not (
            self._access.api_key or as_address(name) or name in ("localhost", *self._access.hosts)
        ):
            raise Refusal(
                403,
                f"This server does not answer to the name {name}. Start it with --api-key, or "
                "with that name in --allow-host.",
            )

    def _check_size(self, path: str, size: int) -> None:
        is_upload = path in _UPLOADS
        limit = self._limits.max_upload if is_upload else self._limits.max_request
        if size > (limit << 10) + _FORM_BYTES * is_upload:
            what = "file" if is_upload else "request"
            raise Refusal(413, f"The {what} has over {limit:,} KiB, which is the limit.")


def _check_origin(method: str, path: str, headers: Headers) -> None:
    """Browsers name the site that a request comes from. Other programs name none."""
    site, origin = headers.get("sec-fetch-site"), headers.get("origin")
    if site:
        is_foreign = site not in ("same-origin", "none")
    else:
        is_foreign = origin is not None and origin.partition("://")[2] != headers.get("host")
    if is_foreign and not (method == "GET" and path in _PAGES):
        raise Refusal(403, "Pages of other sites may not call this server.")
