"""The inference process. Its standard input is a socket to the ``Verifier`` that started it."""

from __future__ import annotations

import contextlib
import ctypes
import math
import os
import signal
import socket
import sys

from decision_node.errors import InputError
from decision_node.messages.reader import InvalidMessage
from decision_node.models.client import Channel
from decision_node.models.images import ImageReader
from decision_node.models.session import Session

_PR_SET_PDEATHSIG = 1


def serve(channel: Channel) -> None:
    model, image_layout = channel.receive()
    try:
        images = ImageReader(model.image_type, image_layout)
        session = Session(model)
        channel.send((session.measure_p95_ns(), None))
    except InputError as error:
        channel.send((None, str(error)))
        return
    while True:
        image, crops = channel.receive()
        try:
            channel.send((session.score(images.rgb(image), crops), None))
        except (InputError, InvalidMessage) as error:
            channel.send((math.nan, str(error)))


def main() -> None:
    if sys.platform == "linux":
        # A hung model would never notice the socket closing.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        # A node's real-time priority is inherited, and niceness does not apply under it.
        if os.sched_getscheduler(0) in (os.SCHED_FIFO, os.SCHED_RR):
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    with contextlib.suppress(EOFError, ConnectionError):
        serve(Channel(socket.socket(fileno=sys.stdin.fileno())))


if __name__ == "__main__":
    main()
