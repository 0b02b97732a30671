"""Annotation files for tests, and running ``import`` on them."""

import yaml
from PIL import Image

from test.support.cli import refusal, run
from test.support.messages import DETECTIONS

ZONE = {"x_px": [90, 110], "min_height_px": 20}
INSIDE, OUTSIDE = (80, 10, 40, 60), (10, 10, 40, 60)
"""Left, top, width and height, in a picture of 200 by 100."""


class Files:
    """A folder with ``truth``, ``found`` and a policy in it, which imports to ``out``."""

    def __init__(self, folder, format_name, truth="truth", found="found"):
        self.folder, self.format = folder, format_name
        self.truth, self.found = truth, found
        self.policy, self.out = folder / "given.yaml", folder / "out"
        self.set_policy()

    def set_policy(self, top=None, **changes):
        source = {"topic": "/detections", "type": DETECTIONS, "classes": ["person"], "zone": ZONE}
        source = {k: v for k, v in {**source, "threshold": 0.5, **changes}.items() if v is not None}
        document = {"format": 1, "hold_s": 0, "sources": {"front": source}, **(top or {})}
        self.policy.write_text(yaml.safe_dump(document))

    def write(self, name, *lines):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{line}\n" for line in lines))
        return path

    def picture(self, name, colour="red", size=(200, 100), **options):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, colour).save(path, **options)

    def command(self, *options):
        sides = "--truth", self.folder / self.truth, "--detections", self.folder / self.found
        return "import", self.format, *sides, "--policy", self.policy, "-o", self.out, *options

    def imported(self, *options):
        result = run(*self.command(*options), "--json")
        assert result.code == 0, result.err
        return result.json

    def refused(self, *options):
        message = refusal(*self.command(*options))
        assert not self.out.exists()
        return message

    def counts(self, *options):
        """TP, FP, FN and TN, as ``replay`` finds them in the output."""
        policy = self.imported(*options)["policy"]
        counts = run("replay", self.out, "--policy", policy, "--json").json["counts"]
        return tuple(counts[key] for key in ("tp", "fp", "fn", "tn"))

    def rows(self, *options):
        """The table's score and label for each image."""
        self.imported(*options)
        lines = (self.out / "scores.csv").read_text().splitlines()[1:]
        cells = (line.split(",") for line in lines)
        return {name: (float(score), label) for name, score, label, _ in cells}


def mot_row(frame, box, *rest):
    return ",".join(map(str, (frame, 1, *box, *rest)))


def walk(folder):
    """A MOT sequence of four frames: a true and a false positive, a miss, and an empty frame."""
    files = Files(folder, "mot", "walk", "walk.txt")
    files.write("walk/seqinfo.ini", "[Sequence]", "frameRate=10", "seqLength=4")
    files.write("walk/gt/gt.txt", *(mot_row(frame, INSIDE, 1, 1, 1) for frame in (1, 3)))
    found = (1, INSIDE, 0.9), (2, INSIDE, 0.7), (3, OUTSIDE, 0.8)
    files.write("walk.txt", *(mot_row(*each, -1, -1, -1) for each in found))
    return files
