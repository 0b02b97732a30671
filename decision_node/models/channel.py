"""Python values between the node and its inference process, over a private socket pair."""

from __future__ import annotations

import pickle
import socket
from typing import Any


class Channel:
    """Both directions obey the socket's timeout: a hung peer does not read either."""

    def __init__(self, end: socket.socket) -> None:
        self._end = end

    def send(self, value: object) -> None:
        self._end.sendall(pickle.dumps(value))

    def receive(self) -> Any:
        # The two sides take turns, so a buffer never holds the start of the next value.
        with self._end.makefile("rb") as stream:
            try:
                return pickle.load(stream)
            except pickle.UnpicklingError as error:
                raise EOFError from error

    def exchange(self, request: object, timeout_s: float) -> Any:
        self._end.settimeout(timeout_s)
        self.send(request)
        return self.receive()
