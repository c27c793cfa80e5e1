"""Lets in only this machine's own page."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_MAX_BODY = 2**16
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """The token is the first part of every path. A cookie would also be sent to other programs' ports."""

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app, self._token = app, token
        self._hosts = {f"{name}:{port}" for name in ("127.0.0.1", "localhost")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (PlainTextResponse(*refusal) if refusal else self._app)(scope, receive, with_headers)

    def _refusal(self, scope: Scope) -> tuple[str, int] | None:
        headers = Headers(scope=scope)
        host, length = headers.get("host"), headers.get("content-length", "")
        if host not in self._hosts or headers.get("origin", f"http://{host}") != f"http://{host}":
            return "This page answers only to its own address.", 403
        if not secrets.compare_digest(
            scope["path"][1:].partition("/")[0].encode(errors="replace"), self._token.encode()
        ):
            return "Open the whole address that `hiermatch label` printed. It changes with every start.", 403
        if scope["method"] == "POST" and not (length.isdecimal() and int(length) <= _MAX_BODY):
            return f"A request must state its length, which is at most {_MAX_BODY:,} bytes.", 413
        return None
