"""Serves the page on the loopback interface."""

import secrets
import socket
from collections.abc import Callable

import uvicorn

from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.web.guard import Guard
from hiermatch_mm.web.page import Page
from hiermatch_mm.web.routes import make_app


def serve(page: Page, port: int, on_ready: Callable[[str], None]) -> None:
    """Run until a signal comes. Port 0 is any free one. `on_ready` is given the address, with its token."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise HierMatchError(f"Cannot listen on port {port} ({error}). Choose another --port.") from error
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms for its body
        token, port = secrets.token_urlsafe(24), listener.getsockname()[1]
        app = Guard(make_app(page.calls, page.session.images, token), token, port)
        config = uvicorn.Config(app, log_level="error", lifespan="off", ws="none", timeout_graceful_shutdown=5)
        page.learner.start()
        try:
            on_ready(f"http://127.0.0.1:{port}/{token}/")
            uvicorn.Server(config).run([listener])
        finally:
            page.learner.stop()
