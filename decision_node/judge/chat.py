"""One question about one picture, through the OpenAI chat API of Ollama, llama.cpp and vLLM.

``http.client`` follows no redirect and uses no proxy, so pictures go to the named host alone.
"""

from __future__ import annotations

import base64
import email.utils
import http.client
import ipaddress
import json
import os
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from urllib.parse import SplitResult, urlsplit

from decision_node.core.policy import Opinion
from decision_node.errors import InputError

KEY_VARIABLE = "DECISION_NODE_JUDGE_KEY"
CONNECT_S, FIRST_WAIT_S, LONGEST_WAIT_S = 10.0, 0.5, 120.0
MAX_REPLY_BYTES = 1 << 20
MAX_TOKENS = 1024
"""The answer takes ten, but some models think first."""

_ENDPOINT = "/chat/completions"
_RETRIED = (408, 429, 500, 502, 503, 504)
"""503 is Ollama's full queue, and llama.cpp while it loads its model."""
_REFUSALS = {
    401: f"put the server's key in {KEY_VARIABLE}",
    403: f"put a key that may use this model in {KEY_VARIABLE}",
    404: "check --model, and that --url ends in the API's base, such as /v1",
    405: "check that --url ends in the API's base, such as /v1",
    **dict.fromkeys(range(300, 400), "pictures follow no redirect, so give the final --url"),
}
_SCHEMA = {
    "type": "object",
    "properties": {"answer": {"type": "string", "enum": [each.value for each in Opinion]}},
    "required": ["answer"],
    "additionalProperties": False,
}


class NoAnswer(Exception):
    """This picture got no answer. ``server_failed`` if the next is unlikely to fare better."""

    def __init__(self, reason: str, server_failed: bool = False) -> None:
        super().__init__(reason)
        self.server_failed = server_failed


def request_body(model: str, prompt: str, jpeg: bytes) -> bytes:
    picture = {"url": "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()}
    content = [{"type": "image_url", "image_url": picture}, {"type": "text", "text": prompt}]
    schema = {"name": "answer", "strict": True, "schema": _SCHEMA}
    request = {
        "model": model,
        "messages": [{"role": "user", "content": content}],
        "response_format": {"type": "json_schema", "json_schema": schema},
        "temperature": 0,
        "max_tokens": MAX_TOKENS,
        "stream": False,
    }
    return json.dumps(request).encode()


class ChatServer:
    """Any number of threads may ask at once."""

    def __init__(self, url: str, model: str, timeout_s: float, retries: int) -> None:
        if not (model.strip() and model.isprintable() and len(model) <= 200):
            raise InputError(f"{model!r:.80} is no model's name; give the server's with --model")
        self.model, self._url = model.strip(), _endpoint(url)
        self._timeout_s, self._retries = timeout_s, retries
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{KEY_VARIABLE} holds a character that no key has; set it again")
        self._reached = False
        self._closed = threading.Event()
        self._sockets: set[socket.socket] = set()

    @property
    def notice(self) -> str | None:
        """What to say first, unless the pictures stay on this machine."""
        if not _is_loopback(self._url.hostname or ""):
            what = "pictures and the key" if self._key else "pictures"
            how = "" if self._url.scheme == "https" else ", unencrypted"
            return f"{what} will leave this machine for {self._url.netloc}{how}"
        if self.model.casefold().endswith((":cloud", "-cloud")):
            return f"pictures will leave this machine, as Ollama runs {self.model} in its cloud"
        return None

    def ask(self, body: bytes) -> Opinion:
        """Raises ``InputError`` for what no other picture or later try would change."""
        for attempt in range(self._retries + 1):
            wait_s = min(FIRST_WAIT_S * 2**attempt, LONGEST_WAIT_S)
            try:
                response, reply = self._post(body)
            except (OSError, http.client.HTTPException) as error:
                problem = self._quoted(str(error) or type(error).__name__)
                if not self._reached or isinstance(error, ssl.SSLCertVerificationError):
                    raise InputError(
                        f"cannot reach {self._url.geturl()}: {problem}; start the server, or "
                        "correct --url"
                    ) from error
                if isinstance(error, TimeoutError):  # Asking again would lengthen its queue.
                    problem = f"no reply in {self._timeout_s:g} s (see --timeout-s and --parallel)"
                    break
            else:
                if response.status == http.client.OK:
                    return self._opinion(reply)
                problem = f"HTTP {response.status}: {self._quoted(_message(reply))}"
                if fix := _REFUSALS.get(response.status):
                    raise InputError(f"{self._url.geturl()} answered {problem}; {fix}")
                if response.status not in _RETRIED:
                    raise NoAnswer(problem)
                wait_s = max(wait_s, _retry_after_s(response.getheader("Retry-After", "")))
            if attempt == self._retries or wait_s > LONGEST_WAIT_S or self._closed.wait(wait_s):
                break
        raise NoAnswer(problem, server_failed=True)

    def close(self) -> None:
        """Ends the requests under way, so that Ctrl-C waits for no model."""
        self._closed.set()
        for each in list(self._sockets):
            _hang_up(each)

    def _post(self, body: bytes) -> tuple[http.client.HTTPResponse, bytes]:
        secure = self._url.scheme == "https"
        kind = http.client.HTTPSConnection if secure else http.client.HTTPConnection
        headers = {"Content-Type": "application/json"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        with closing(kind(self._url.netloc, timeout=CONNECT_S)) as connection:
            connection.connect()
            connection.sock.settimeout(None)
            self._reached = True
            with self._deadline(connection.sock):
                connection.request("POST", self._url.path, body, headers)
                with connection.getresponse() as response:
                    return response, response.read(MAX_REPLY_BYTES)

    @contextmanager
    def _deadline(self, connection: socket.socket) -> Iterator[None]:
        """For the whole request: a socket's own timeout starts again with every byte."""
        until_s = time.monotonic() + self._timeout_s
        timer = threading.Timer(self._timeout_s, _hang_up, [connection])
        self._sockets.add(connection)
        timer.start()
        try:
            if self._closed.is_set():
                raise ConnectionAbortedError
            yield
        finally:
            timer.cancel()
            self._sockets.discard(connection)
            if time.monotonic() >= until_s:
                raise TimeoutError

    def _opinion(self, reply: bytes) -> Opinion:
        """Nothing but the schema's own form counts: "not clear" holds the word too."""
        said = reply.decode(errors="replace")
        with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
            [choice] = json.loads(reply)["choices"]
            if choice.get("finish_reason") not in ("stop", None):
                raise NoAnswer(f"the reply was cut off: {self._quoted(choice['finish_reason'])}")
            said = choice["message"]["content"]
            # As a tuple of pairs, so that a second answer cannot hide the first.
            fields = json.loads(said, object_pairs_hook=tuple)
            return {(("answer", each.value),): each for each in Opinion}[fields]
        raise NoAnswer(f"the reply does not follow the schema: {self._quoted(said)}")

    def _quoted(self, said: object) -> str:
        """Some servers repeat a key that they refuse."""
        text = " ".join(str(said).split())
        return (text.replace(self._key, "KEY") if self._key else text)[:200]


def _endpoint(url: str) -> SplitResult:
    if "@" in url or "?" in url:
        raise InputError(f"--url may hold no login or query; put a key in {KEY_VARIABLE}")
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        plain = url.isascii() and url.isprintable() and " " not in url.strip()
        if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            parts.hostname.encode("idna")
            base = parts.path.rstrip("/").removesuffix(_ENDPOINT) if parts.path[1:] else "/v1"
            return parts._replace(path=base + _ENDPOINT, fragment="")
    raise InputError(f"{url!r:.200} is no server's address; write it as http://HOST:PORT/v1")


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _message(reply: bytes) -> object:
    """An error's text, which each server nests in its own way."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        found = json.loads(reply)
        error = found.get("error", found)
        return error if isinstance(error, str) else error["message"]
    return reply.decode(errors="replace")


def _retry_after_s(header: str) -> float:
    with suppress(ValueError):
        return float(header)
    with suppress(ValueError, OverflowError):
        return email.utils.parsedate_to_datetime(header).timestamp() - time.time()
    return 0.0


def _hang_up(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
