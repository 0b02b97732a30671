"""The review page's server: on loopback, for its own page alone, and with no path to a file."""

from __future__ import annotations

import json
import re
import secrets
import sys
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from decision_node.errors import InputError
from decision_node.review.api import Api

MAX_REQUEST_BYTES = 1 << 16

Assets = Mapping[str, tuple[str, bytes]]
"""The content type and content at each path."""

# Any port, because an SSH tunnel to a robot may change it.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]{1,5})?")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class ReviewServer(ThreadingHTTPServer):
    def __init__(self, api: Api, assets: Assets, port: int) -> None:
        self.api, self.assets = api, assets
        self.sitting_id = secrets.token_hex(8)
        """Cases are numbered anew in each sitting, so a tab from an earlier one must not write."""
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise InputError(f"cannot use port {port}: {error.strerror}; choose another") from error

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/"

    def server_close(self) -> None:
        super().server_close()
        self.api.close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], ConnectionError):  # A closed tab is no error.
            super().handle_error(request, client_address)

    def call(self, path: str, request: Mapping[str, Any]) -> Mapping[str, Any] | None:
        if path == "/api/overview":
            return {"sitting": self.sitting_id, **self.api.overview()}
        case = request.get("case", -1)
        routes: dict[str, Callable[[], Mapping[str, Any]]] = {
            "/api/case": lambda: self.api.case(case),
            "/api/sight": lambda: self.api.sight(case, request.get("time")),
            "/api/answer": lambda: self.api.answer(
                case, request.get("label"), request.get("hazards", [])
            ),
            "/api/undo": self.api.undo,
        }
        if path not in routes:
            return None
        if request.get("sitting") != self.sitting_id:
            raise InputError("review was restarted since this page was opened; reload it")
        return routes[path]()


class _Handler(BaseHTTPRequestHandler):
    """GET gives the fixed page. All data goes by POST, where browsers always state the origin."""

    server: ReviewServer
    timeout = 30
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        if not self._host_is_own():
            self._refuse(HTTPStatus.FORBIDDEN, f"open {self.server.url}")
        elif asset := self.server.assets.get(self.path.partition("?")[0]):
            self._send(HTTPStatus.OK, *asset)
        else:
            self._refuse(HTTPStatus.NOT_FOUND, "there is no such page")

    def do_POST(self) -> None:
        if not self._host_is_own() or self.headers["Origin"] != f"http://{self.headers['Host']}":
            self._refuse(HTTPStatus.FORBIDDEN, "only the review page itself may ask this")
            return
        try:
            result = self.server.call(self.path, self._request())
        except InputError as error:
            self._refuse(HTTPStatus.BAD_REQUEST, str(error))
        except OSError as error:
            self._refuse(HTTPStatus.INTERNAL_SERVER_ERROR, str(error))
        else:
            if result is None:
                self._refuse(HTTPStatus.NOT_FOUND, "there is no such request")
            else:
                self._send(HTTPStatus.OK, "application/json", json.dumps(result).encode())

    def log_message(self, format: str, *arguments: Any) -> None:
        """Playback makes ten requests a second; the terminal stays quiet."""

    def _host_is_own(self) -> bool:
        """Another site can point its own name at 127.0.0.1, but cannot send our name."""
        return bool(_OWN_HOST.fullmatch(self.headers.get("Host", "")))

    def _request(self) -> Mapping[str, Any]:
        try:
            size = int(self.headers.get("Content-Length", ""))
            request = json.loads(self.rfile.read(size)) if 0 <= size <= MAX_REQUEST_BYTES else None
        except (ValueError, RecursionError):
            request = None
        if not isinstance(request, dict):
            raise InputError(f"a request is a JSON object of at most {MAX_REQUEST_BYTES} bytes")
        return request

    def _refuse(self, status: HTTPStatus, message: str) -> None:
        self._send(status, "application/json", json.dumps({"error": message}).encode())

    def _send(self, status: HTTPStatus, content_type: str, content: bytes) -> None:
        self.send_response(status)
        about = {"Content-Type": content_type, "Content-Length": str(len(content))}
        for name, value in (about | _HEADERS).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)
