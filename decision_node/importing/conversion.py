"""From a format's files to a folder of DATA, which is written whole or not at all."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from decision_node.core.policy import Policy, Reading, Source
from decision_node.core.units import NS_PER_S
from decision_node.errors import InputError, suggest
from decision_node.importing.annotations import Annotated, Inputs, some
from decision_node.importing.bag_writer import BOXES, PICTURE_FORMATS, POSITIONS, write_bag
from decision_node.importing.coco import read_coco
from decision_node.importing.hazards import Choices, HazardRule
from decision_node.importing.image_folders import read_kitti_objects, read_yolo
from decision_node.importing.sequences import is_kitti_tracking, read_kitti_tracking, read_mot
from decision_node.labels.label_file import SUFFIX, Interval, Sampling, label_word, write_intervals
from decision_node.policy_file import save_policy
from decision_node.recording import Label
from decision_node.scene.scene import Scene
from decision_node.stats.events import JOINED_GAP_NS
from decision_node.stats.spans import join_spans
from decision_node.tables.cells import csv_text, spreadsheet_text
from decision_node.tables.scores import FOLDER_TABLE, SAMPLING_COLUMN
from decision_node.tables.timing import label_stretches

LABELLER = "import"
_POSITION_FIELDS = tuple((f"{axis}_m", f"results[0].pose.pose.position.{axis}") for axis in "xyz")


@dataclass(frozen=True)
class Written:
    """One recording or table."""

    name: str
    frames: int
    hazard_frames: int
    unlabelled_frames: int
    events: int
    """In a table, each hazard row is one."""
    pictures: int = 0

    @classmethod
    def of(cls, name: str, label: NDArray[np.int8], events: int, pictures: int = 0) -> Written:
        hazard, unlabelled = (
            int((label == each).sum()) for each in (Label.HAZARD, Label.UNLABELLED)
        )
        return cls(name, len(label), hazard, unlabelled, events, pictures)


def source_of(policy: Policy, name: str | None) -> str:
    """The source whose zone says what a hazard is."""
    if name is None and len(policy.sources) > 1:
        raise InputError(f"the policy has the sources {some(policy.sources)}; choose with --source")
    name = name or next(iter(policy.sources))
    if name not in policy.sources:
        raise InputError(f"the policy has no source {name!r}; {suggest(name, policy.sources)}")
    if policy.sources[name].follows_robot:
        raise InputError(
            f"{name} has zone: stopping_path, which needs the robot's commands, and these files "
            "hold none; give a policy with a fixed zone"
        )
    return name


def read_annotations(format_name: str, inputs: Inputs) -> list[Annotated]:
    if inputs.truth.samefile(inputs.detections) and inputs.truth.is_file():
        raise InputError(f"{inputs.truth} is both --truth and --detections; give one of each")
    if format_name == "kitti":
        read = read_kitti_tracking if is_kitti_tracking(inputs.truth) else read_kitti_objects
    else:
        read = {"mot": read_mot, "coco": read_coco, "yolo": read_yolo}[format_name]
    found = read(inputs)
    if not any(each.truth for each in found):
        raise InputError(f"{inputs.truth} holds no objects; give the annotations as --truth")
    if not any(each.detections for each in found):
        raise InputError(f"{inputs.detections} holds no detections; give the detector's output")
    if not found[0].frame_rate and (inputs.frame_rate or inputs.sequences):
        raise InputError(
            f"{inputs.truth} holds separate images, not sequences; drop --frame-rate and --sequence"
        )
    return found


class Conversion:
    """Annotations, judged by one source of a policy. Making one refuses all that is wrong."""

    def __init__(
        self, found: Sequence[Annotated], policy: Policy, source: str, choices: Choices
    ) -> None:
        self._found, self._source, self._choices = found, policy.sources[source], choices
        self.is_table = not found[0].frame_rate
        self.rule = HazardRule(found, self._source.reading, choices)
        self._labels = [self.rule.labels(each) for each in found]
        served = self._source_served()
        self._reading = served.reading
        needed = replace(policy, sources={source: served})
        self.own_policy = None if needed == policy else replace(needed, provenance={})
        """What reads the output, if the given policy needs more than these files hold."""

    def write(
        self, output: Path, sampling: Sampling, pictures: bool, progress: Callable[[int, int], None]
    ) -> list[Written]:
        written = []
        with _filling(output) as folder:
            for annotated, label in zip(self._found, self._labels, strict=True):
                if self.is_table:
                    written.append(self._write_table(folder, annotated, label, sampling))
                else:
                    shown = _shown(annotated) if pictures else {}
                    written.append(self._write_recording(folder, annotated, label, sampling, shown))
                progress(len(written), len(self._found))
            (folder / "hazard.md").write_text(self.definition() + "\n", "utf-8", "backslashreplace")
            if self.own_policy:
                save_policy(self.own_policy, folder / "policy.yaml")
        return written

    def definition(self) -> str:
        """``review`` shows this to whoever labels."""
        bounds = vars(self._source.reading.zone).items()
        zone = ", ".join(
            f"{key} {list(limit) if isinstance(limit, tuple) else limit}".replace("None", "null")
            for key, limit in bounds
            if limit
        )
        least = self._choices.min_visibility
        return (
            f"A hazard is any of {some(self.rule.hazard_classes, 20)}"
            + (f", at least {least:.0%} visible," if least else "")
            + (f" in the zone {zone}." if zone else " anywhere in view.")
        )

    def notes(self) -> Iterator[str]:
        yield from self.rule.notes()
        if not any((label == Label.HAZARD).any() for label in self._labels):
            yield "no frame has a hazard in the zone; check that the zone suits these files"
        if self._source.reading.zone.z_m:
            yield "positions have x ahead, y left and z up, from the camera and not from the ground"
        if self.is_table:
            [each] = self._found
            if silent := each.frames - len({found.frame for found in each.detections}):
                yield f"{silent:,} of {each.frames:,} images have no detection at all, and score 0"
            return
        slowest = min(each.frame_rate or 0 for each in self._found)
        if self._source.timeout_s * slowest <= 1:
            yield (
                f"at {slowest:g} frames a second the source would be stale between frames; raise "
                f"its timeout_s from {self._source.timeout_s:g}"
            )
        for each in self._found:
            if 0 < len(each.pictures) < each.frames:
                yield (
                    f"only {len(each.pictures):,} of the {each.frames:,} frames of {each.name} "
                    "have a picture; if its numbers skip, the frames between are wrongly clear"
                )
        if others := sum(len(each.pictures) - len(_shown(each)) for each in self._found):
            yield f"{others:,} picture(s) are left out, as a recording holds only JPEG and PNG"

    def _source_served(self) -> Source:
        """The source without what the output cannot give it."""
        source, reading = self._source, self._source.reading
        if self.is_table:
            return replace(source, tracking=None, band=None, verifier=None)
        scene = Scene(reading.zone)
        placed = all(np.isfinite(a.position[0]) for each in self._found for a in each.detections)
        spatial = scene.needs_positions or (reading.type == POSITIONS and placed)
        type_name = POSITIONS if spatial and not scene.needs_boxes else BOXES
        plain = Reading(
            reading.topic, type_name, reading.classes, reading.zone, scale=reading.scale
        )
        if scene.needs_boxes and scene.needs_positions:
            plain = replace(plain, preset="vision_msgs", fields=_POSITION_FIELDS)
        elif reading.type == type_name and reading.preset in ("vision_msgs", "isaac_ros"):
            plain = replace(plain, preset=reading.preset)
        return replace(source, reading=plain, band=None, verifier=None)

    def _write_table(
        self, folder: Path, images: Annotated, label: NDArray[np.int8], sampling: Sampling
    ) -> Written:
        names, scores = map(spreadsheet_text, images.image_names), self.rule.frame_scores(images)
        words = ("" if each == Label.UNLABELLED else label_word(Label(each)) for each in label)
        rows = zip(names, scores.tolist(), words, [sampling.value] * images.frames, strict=True)
        text = csv_text([("image", "score", "label", SAMPLING_COLUMN), *rows])
        (folder / FOLDER_TABLE).write_text(text, "utf-8")
        return Written.of(FOLDER_TABLE, label, int((label == Label.HAZARD).sum()))

    def _write_recording(
        self,
        folder: Path,
        sequence: Annotated,
        label: NDArray[np.int8],
        sampling: Sampling,
        pictures: Mapping[int, Path],
    ) -> Written:
        assert sequence.frame_rate
        name = sequence.name.lstrip(".") or "sequence"  # A hidden folder would not be found again.
        time_ns = np.rint(np.arange(sequence.frames) * NS_PER_S / sequence.frame_rate).astype(
            np.int64
        )
        write_bag(folder / name, sequence, time_ns, self._reading, self.rule, pictures)
        said, _ = label_stretches(time_ns, label)
        end_ns = np.minimum(said.end_ns, time_ns[-1] + NS_PER_S)
        rows = [
            Interval(name, int(start), int(end), Label(int(hazard)), LABELLER, sampling=sampling)
            for start, end, hazard in zip(said.start_ns, end_ns, said.hazard, strict=True)
        ]
        if rows:
            write_intervals(folder / f"{name}{SUFFIX}", rows)
        events, _ = join_spans(said.start_ns[said.hazard], end_ns[said.hazard], JOINED_GAP_NS)
        return Written.of(name, label, len(events), len(pictures))


def check_output(output: Path) -> None:
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise InputError(f"{output} exists and is not an empty folder; name a new one")
    if not output.resolve().parent.is_dir():
        raise InputError(f"cannot write {output}: there is no folder {output.parent}; create it")


@contextmanager
def _filling(output: Path) -> Iterator[Path]:
    """A hidden folder inside ``output``, whose content moves up once all of it is there."""
    check_output(output)
    is_new, scratch = not output.exists(), output / ".importing"
    scratch.mkdir(parents=True)  # Fails if another import has begun here.
    try:
        yield scratch
        for entry in list(scratch.iterdir()):
            entry.rename(output / entry.name)
    finally:
        shutil.rmtree(scratch)
        if is_new:
            with suppress(OSError):  # Only an empty folder can go.
                output.rmdir()


def _shown(sequence: Annotated) -> dict[int, Path]:
    return {
        n: file for n, file in sequence.pictures.items() if file.suffix.lower() in PICTURE_FORMATS
    }
