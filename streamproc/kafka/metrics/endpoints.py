"""The HTTP server of /metrics, /healthz and /readyz."""

import errno
import logging
import socket
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from threading import Thread
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from streamproc.config import Settings
from streamproc.errors import StreamprocError

_PORTS_TO_TRY = 100

Check = Callable[[], str | None]
"""Gives the reason for failing, or `None`."""

log = logging.getLogger(__name__)


class _Handler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, format: str, *args: Any) -> None:
        """Probes come every few seconds, and are no news."""


class _Server(ThreadingWSGIServer):
    def __init__(self, host: str, port: int) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("a request to the metrics server failed", exc_info=True)


@contextmanager
def listening(
    settings: Settings, registry: CollectorRegistry, checks: Mapping[str, Check]
) -> Iterator[str]:
    """Serve on another thread, and give the server's URL."""
    with _bind(settings) as server:
        server.set_app(_application(registry, checks))
        Thread(target=server.serve_forever, args=(0.2,), name="metrics", daemon=True).start()
        host = settings.metrics_host
        url = f"http://{f'[{host}]' if ':' in host else host}:{server.server_port}"
        log.info("metrics are at %s/metrics", url)
        try:
            yield url
        finally:
            server.shutdown()


def _bind(settings: Settings) -> _Server:
    """Workers that share a machine and name no port each take the next free one."""
    host, first = settings.metrics_host, settings.metrics_port
    last = first if "metrics_port" in settings.model_fields_set else first + _PORTS_TO_TRY
    port = first
    while True:
        try:
            return _Server(host, port)
        except OSError as error:
            if error.errno != errno.EADDRINUSE or port == last:
                raise StreamprocError(
                    f"cannot serve metrics on {host}, port {port}: {error.strerror}. Change "
                    "`metrics_host` or `--metrics-port`; port 0 takes any free one"
                ) from None
            port += 1


def _application(registry: CollectorRegistry, checks: Mapping[str, Check]) -> WSGIApplication:
    metrics: WSGIApplication = make_wsgi_app(registry)

    def respond(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        path = environ["PATH_INFO"]
        if path == "/metrics":
            return metrics(environ, start_response)
        if path not in checks:
            status, text = "404 Not Found", f"try {', '.join(['/metrics', *checks])}"
        elif reason := checks[path]():
            status, text = "503 Service Unavailable", reason
        else:
            status, text = "200 OK", "ok"
        kind = [
            ("Content-Type", "text/plain; charset=utf-8"),
            ("X-Content-Type-Options", "nosniff"),
        ]
        start_response(status, kind)
        return [f"{text}\n".encode(errors="replace")]

    return respond
