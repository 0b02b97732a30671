"""A stand-in for a chat server, on loopback, and bags with cameras for it to look at."""

import base64
import contextlib
import functools
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image

from decision_node.core.units import to_ns
from decision_node.models.images import COMPRESSED
from test.support import messages
from test.support.bags import START_NS

COLOURS = {"hazard": (200, 0, 0), "clear": (0, 200, 0), "unsure": (0, 0, 200)}


def completion(content, finish_reason="stop"):
    choice = {"message": {"role": "assistant", "content": content}, "finish_reason": finish_reason}
    return 200, {}, json.dumps({"choices": [choice]})


def picture_in(request):
    url = request["messages"][0]["content"][0]["image_url"]["url"]
    return Image.open(io.BytesIO(base64.b64decode(url.removeprefix("data:image/jpeg;base64,"))))


def prompt_in(request):
    return request["messages"][0]["content"][1]["text"]


def word_for(request):
    pixel = picture_in(request).getpixel((4, 4))
    return list(COLOURS)[pixel.index(max(pixel))]


def by_colour(request):
    return completion(json.dumps({"answer": word_for(request)}))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.heads.append((self.path, self.headers))
        if (reply := self.server.reply(request)) is None:
            return
        status, headers, body = reply
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            for part in [body] if isinstance(body, str) else body:
                self.wfile.write(part.encode())

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def chat_server(reply=by_colour):
    """``reply`` gives a request's status, headers and body (or its parts); None hangs up."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.reply, server.requests, server.heads = reply, [], []
        server.url, server.ended = f"http://127.0.0.1:{server.server_port}/v1", threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        try:
            yield server
        finally:
            server.ended.set()
            server.shutdown()


@functools.cache
def _jpeg(word, mark):
    file = io.BytesIO()
    Image.new("RGB", (64, 48), COLOURS[word]).save(file, "JPEG", comment=mark)
    return file.getvalue()


def camera(seconds, word_at, topic="/camera/compressed", period_s=0.1):
    """Records of pictures, no two alike. ``word_at(time_s)`` gives None for no picture."""
    records = []
    for index in range(round(seconds / period_s)):
        stamp_ns = START_NS + index * to_ns(period_s)
        if word := word_at(round(index * period_s, 3)):
            data = messages.compressed_image(stamp_ns, _jpeg(word, f"{topic} {index}"))
            records.append((topic, COMPRESSED, stamp_ns, data))
    return records
