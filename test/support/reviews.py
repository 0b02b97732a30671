"""A rollout worth reviewing, and ``review`` serving it."""

import contextlib
import io
import itertools
import re
import signal
import subprocess
import sys
import threading

from PIL import Image

from decision_node.core.inputs import Action
from decision_node.core.policy import Policy, Reading, Source
from decision_node.data.dataset import load_dataset
from decision_node.labels.label_file import label_word, read_intervals
from decision_node.models.images import COMPRESSED
from decision_node.policy_file import save_policy
from decision_node.recording import DataOptions
from decision_node.review.api import ReviewApi
from decision_node.review.camera import PictureReader
from decision_node.review.server import ReviewServer, render_page
from decision_node.review.session import ReviewSession
from test.support import messages
from test.support.bags import START_NS, write_bag
from test.support.rollouts import ScriptedRollout

POLICY = Policy({"front": Source(Reading("/detections", messages.DETECTIONS), 0.5)})
SEEN = "body[data-seen][aria-busy=false]"
"""The case has been on the screen long enough to be answered."""
PERSON_S = {"front": 2, "rear": 5}


def jpeg(colour):
    file = io.BytesIO()
    Image.new("RGB", (640, 480), colour).save(file, "JPEG")
    return file.getvalue()


def write_walk(parent, class_name="person", marks=((30, Action.MARK_STAGED),), **header):
    """A minute with stops at 10-12 s and 33-35 s and a near miss at 50 s. Stops look green."""
    grey, green = jpeg("grey"), jpeg("green")
    with ScriptedRollout(parent, POLICY, **header) as rollout:
        for index in range(600):
            time_s, stop = index / 10, 100 <= index < 120 or 330 <= index < 350
            score = 0.9 if stop else 0.4 if index == 500 else 0.1
            image = messages.compressed_image(rollout.ns(time_s), green if stop else grey)
            rollout.message(time_s + 0.01, "/camera/compressed", COMPRESSED, image)
            data = messages.detections(rollout.ns(time_s), [messages.Box(score, class_name)])
            rollout.frame(time_s + 0.02, score, data=data, stamp_s=time_s)
            for action in (action for at_s, action in marks if at_s == time_s):
                rollout.command(time_s + 0.03, action)
    return rollout.folder


def write_two_cameras(parent, seconds=12, dark_s=()):
    """A bag and its policy. The front detector stops at 2-3 s, and the rear one misses 5-6 s.

    A person looks green. The rear camera sends nothing in the ``dark_s``.
    """
    records, grey, green = [], jpeg("grey"), jpeg("green")
    for index, (name, person_s) in itertools.product(range(seconds * 10), PERSON_S.items()):
        stamp_ns, there = START_NS + index * 10**8, index // 10 == person_s
        image = messages.compressed_image(stamp_ns, green if there else grey)
        if not (name == "rear" and index // 10 in dark_s):
            records.append((f"/{name}/image_raw/compressed", COMPRESSED, stamp_ns, image))
        found = messages.detections(stamp_ns, [0.9 if there and name == "front" else 0.1])
        records.append((f"/{name}/detections", messages.DETECTIONS, stamp_ns + 10**7, found))
    readings = {name: Reading(f"/{name}/detections", messages.DETECTIONS) for name in PERSON_S}
    save_policy(Policy({n: Source(r, 0.5) for n, r in readings.items()}), parent / "policy.yaml")
    return write_bag(parent / "aisle", records), parent / "policy.yaml"


def saved_rows(folder, *fields):
    """Each row's start, end and label, in order of time, and any other fields."""
    rows = (row for path in folder.glob("*.labels.csv") for row in read_intervals(path))
    return [
        (
            round(r.start_ns / 1e9, 2),
            round(r.end_ns / 1e9, 2),
            label_word(r.label),
            *(getattr(r, name) for name in fields),
        )
        for r in sorted(rows, key=lambda row: (row.start_ns, row.made_s))
    ]


def open_session(path, by="first", seed=0, **options):
    reading = DataOptions(merge_labels=False, jobs=1, **options)
    return ReviewSession(load_dataset([path], reading), reading, by, seed)


@contextlib.contextmanager
def asking(session):
    """A function that makes the page's requests, without a server."""
    api = ReviewApi(session, PictureReader(session.policy, None, ()), 59)
    with contextlib.closing(api):
        yield lambda name, **body: api.call(f"/api/{name}", {"sitting": api.session_id, **body})


@contextlib.contextmanager
def serving(session, definition=None):
    api = ReviewApi(session, PictureReader(session.policy, None, ()), 59)
    with ReviewServer(api, render_page(session.by, definition, "recall 0.95"), 0) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextlib.contextmanager
def review_command(*arguments):
    """The real command's address. It must end well on Ctrl-C."""
    command = [sys.executable, "-m", "decision_node", "review", *map(str, arguments)]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0]
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == 0
        finally:
            process.kill()
