"""Listening on a port until a signal comes."""

import ipaddress
import signal
import socket
import urllib.parse

import uvicorn
from starlette.middleware.trustedhost import TrustedHostMiddleware

from cnntrans_tf.errors import InputError, option
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.serving.app import make_app
from cnntrans_tf.serving.current_model import CurrentModel

_MAX_CONNECTIONS = 1024
_GRACE_SECONDS = 60  # For a client that never finishes its request.


def serve(current: CurrentModel, name: str, host: str, port: int) -> str:
    """Returns its address after SIGTERM or Ctrl-C, once it has answered the requests in hand."""
    app = make_app(current, name)
    with _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        shown = f"[{address}]" if listener.family == socket.AF_INET6 else address
        if ipaddress.ip_address(address).is_loopback:
            # Or a web page could reach it, by pointing a name of its own at this machine.
            app.add_middleware(TrustedHostMiddleware, allowed_hosts=["localhost", host, shown])
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,
            limit_concurrency=_MAX_CONNECTIONS,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        server = uvicorn.Server(config)
        for number in (signal.SIGTERM, signal.SIGINT):  # Uvicorn raises it again as it ends.
            signal.signal(number, lambda *_: setattr(server, "should_exit", True))
        url = f"http://{shown}:{port}"
        route = f"/v1/models/{urllib.parse.quote(name)}:predict"
        log.info(f"Serving version {current.version.number} at {url}{route}")
        log.info(f"Try it in a browser at {url}/")
        server.run([listener])
    return url


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_MAX_CONNECTIONS)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {error}. Give another {option('port')} or "
            f"{option('host')}."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    return listener
