"""The review page and its server: on loopback, for that page alone, with no path to a file."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Sequence
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2

from decision_node.core.units import NS_PER_S
from decision_node.errors import InputError, suggest
from decision_node.labels.label_file import label_path
from decision_node.recording import Recording
from decision_node.review.answers import Contradiction
from decision_node.review.api import ReviewApi
from decision_node.review.views import stretch_json

MAX_REQUEST_BYTES = MAX_DEFINITION_BYTES = 1 << 16
DEFINITION_FILE = "hazard.md"

_PAGE = Path(__file__).with_name("page")
_TYPES = {".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8"}
# Any port, because an SSH tunnel to a robot may change it.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]{1,5})?")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def render_page(by: str, definition: str | None, promise: str) -> str:
    """``definition`` is the team's text on what a hazard is, ``promise`` what to certify."""
    templates = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page = templates.from_string((_PAGE / "review.html").read_text("utf-8"))
    return page.render(by=by, definition=definition, promise=promise)


def read_definition(given: Path | None, recordings: Sequence[Recording]) -> str | None:
    """The given file's text, else that of the first ``hazard.md`` beside a recording."""
    beside = (label_path(recording).with_name(DEFINITION_FILE) for recording in recordings)
    path = given or next((p for p in beside if p.is_file() and not p.is_symlink()), None)
    if path is None:
        return None
    with path.open("rb") as file:
        content = file.read(MAX_DEFINITION_BYTES + 1)
    if len(content) > MAX_DEFINITION_BYTES:
        raise InputError(
            f"{path} is over {MAX_DEFINITION_BYTES >> 10} KiB; write a shorter definition"
        )
    try:
        return content.decode("utf-8-sig").strip()
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as that") from error


def link_to(recordings: Sequence[Recording], name: str | None, time_s: float | None) -> str:
    """What follows the page's address to open a recording at a time; nothing if neither is given.

    A given time was picked by a stop or a miss, so it opens in the mode that saves as ``score``.
    """
    if name is None and time_s is None:
        return ""
    names = [recording.name for recording in recordings]
    found = [recording for recording in recordings if name in (None, recording.name)]
    if name is not None and not found:
        raise InputError(f"no recording is called {name!r}; {suggest(name, names)}")
    if name is None and len(found) > 1:
        raise InputError(
            f"--at needs one of the {len(found):,} recordings; add --recording {names[0]}, say"
        )
    if len(found) > 1:
        raise InputError(f"{len(found)} recordings are called {name!r}; give only one as DATA")
    link = {"recording": found[0].name}
    if time_s is not None:
        duration_ns = found[0].duration_ns
        # A printed time may have been rounded up.
        if duration_ns is not None and time_s > duration_ns / NS_PER_S + 0.5:
            raise InputError(
                f"--at {time_s:g} is after the end of {found[0].name}, "
                f"which lasts {duration_ns / NS_PER_S:.1f} s"
            )
        link |= {"t": str(max(round(time_s, 3), 0.0)), "mode": "browse"}
    return "#" + urlencode(link, errors="replace")


class ReviewServer(ThreadingHTTPServer):
    def __init__(self, api: ReviewApi, page: str, port: int) -> None:
        self.api = api
        files = (file for file in _PAGE.iterdir() if file.suffix in _TYPES)
        self.assets = {f"/{file.name}": (_TYPES[file.suffix], file.read_bytes()) for file in files}
        self.assets["/"] = "text/html; charset=utf-8", page.encode(errors="replace")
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
            result = self.server.api.call(self.path, self._request())
        except Contradiction as error:
            found = [{"by": name, **stretch_json(stretch)} for name, stretch in error.found]
            self._refuse(HTTPStatus.CONFLICT, str(error), contradicts=found)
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

    def _request(self) -> dict[str, Any]:
        try:
            size = int(self.headers.get("Content-Length", ""))
            request = json.loads(self.rfile.read(size)) if 0 <= size <= MAX_REQUEST_BYTES else None
        except (ValueError, RecursionError):
            request = None
        if not isinstance(request, dict):
            raise InputError(f"a request is a JSON object of at most {MAX_REQUEST_BYTES} bytes")
        return request

    def _refuse(self, status: HTTPStatus, message: str, **more: object) -> None:
        self._send(status, "application/json", json.dumps({"error": message, **more}).encode())

    def _send(self, status: HTTPStatus, content_type: str, content: bytes) -> None:
        self.send_response(status)
        about = {"Content-Type": content_type, "Content-Length": str(len(content))}
        for name, value in (about | _HEADERS).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)
