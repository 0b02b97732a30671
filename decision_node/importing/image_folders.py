"""One text file for each image: YOLO, and the KITTI that CVAT and FiftyOne export."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PureWindowsPath

from PIL import Image

from decision_node.documents import read_yaml
from decision_node.errors import InputError
from decision_node.importing.annotations import (
    PICTURE_SUFFIXES,
    Annotated,
    Annotation,
    BadRow,
    Category,
    Inputs,
    checked_box,
    files_in,
    is_number,
    numbers,
    parse_rows,
    read_names,
    read_text,
    some,
    whole,
)
from decision_node.importing.sequences import kitti_object

_NOT_LABELS = ("classes", "labels", "label_colors", "images", "license", "readme")
_SPLITS = ("train", "val", "valid", "validation", "test", "default")
_PICTURE_FOLDERS = {"labels": ("images", "data"), "label_2": ("image_2",)}
_YAML = (".yaml", ".yml")
_YOLO_ROW = (
    "yolo has no header, and its rows are a class's number, then x y width height or a polygon "
    "in fractions of the image, then a detection's confidence"
)
_COCO_KEYPOINT_VALUES = 17 * 3
_EXIF_ORIENTATION = 0x0112


@dataclass(frozen=True)
class _Description:
    """What a YOLO data set says of itself."""

    folder: Path | None = None
    names: Mapping[int, str] | None = None
    keypoint_values: int | None = None


@dataclass(frozen=True)
class _Image:
    name: str
    truth: Path | None
    detections: Path | None
    picture: Path | None


def read_yolo(inputs: Inputs) -> list[Annotated]:
    about, detector = _description(inputs.truth), _description(inputs.detections)
    if inputs.truth.suffix.lower() in _YAML:
        inputs = replace(inputs, truth=inputs.truth.parent)
    images = _images(inputs, about.folder)
    keypoints = about.keypoint_values or detector.keypoint_values
    true = _yolo_side([each.truth for each in images], about.names, keypoints, scored=False)
    seen = _yolo_side([each.detections for each in images], detector.names, keypoints, scored=True)
    if about.names and not (detector.names or inputs.own_numbers):
        seen = _named_as_the_truth(seen, about.names, inputs)
    if not about.names:
        inputs.notes.append(
            "no data.yaml, obj.names or classes.txt names the classes, so they go by number"
        )
    if inputs.needs_pixels:
        frames = {each.frame for each in (*true, *seen)}
        sizes = {frame: inputs.image_size or _size(images[frame]) for frame in sorted(frames)}
        true, seen = ([_in_pixels(a, *sizes[a.frame]) for a in side] for side in (true, seen))
        if (count := len(set(sizes.values()))) > 1:
            inputs.notes.append(
                f"the images have {count:,} sizes, so the zone's pixels are another part of each; "
                "--image-size stretches them all to your camera's"
            )
    names = [each.name for each in images]
    return [Annotated(inputs.truth.name, len(images), true, seen, image_names=names)]


def read_kitti_objects(inputs: Inputs) -> list[Annotated]:
    images = _images(inputs, None)
    true: list[Annotation] = []
    seen: list[Annotation] = []
    for frame, image in enumerate(images):
        for side, file in ((true, image.truth), (seen, image.detections)):
            parse = partial(kitti_object, side is seen, frame=frame)
            side += parse_rows(file, parse) if file else ()
    names = [each.name for each in images]
    return [Annotated(inputs.truth.name, len(images), true, seen, image_names=names)]


def _images(inputs: Inputs, root: Path | None) -> list[_Image]:
    """Every image of the truth. Neither side need have a file for one with nothing in it."""
    truths, detections = _label_files(inputs.truth), _label_files(inputs.detections)
    folders = {file.parent for file in truths.values()}
    beside = {each for folder in folders for each in _picture_folders(folder)}
    if inputs.images:
        files = files_in(inputs.images, *PICTURE_SUFFIXES)
    else:
        files = [
            f for each in sorted(beside) for f in files_in(each, *PICTURE_SUFFIXES, deep=False)
        ]
    pictures = {file.stem: file for file in files}
    names = {*truths, *pictures, *_listed(root, {folder.name for folder in beside})}
    if strangers := [name for name in detections if name not in names]:
        raise InputError(
            f"{inputs.detections} has {some(strangers)}, and {inputs.truth} has no such image, "
            f"only {some(sorted(names))}; name the files alike, or give --images if these are "
            "images with no objects"
        )
    if len(folders) > 1:
        for folder in sorted(folders - {truths[n].parent for n in detections if n in truths}):
            raise InputError(
                f"{inputs.detections} has no image of {folder}, which would all count as missed; "
                "give the folder of the split that the detector ran on as --truth"
            )
    if bare := len(names) - len(truths):
        inputs.notes.append(f"{bare:,} image(s) have no file in the truth, so they hold no object")
    return [_Image(n, truths.get(n), detections.get(n), pictures.get(n)) for n in sorted(names)]


def _label_files(folder: Path) -> dict[str, Path]:
    """By the image's name, without its folder, as Ultralytics names them."""
    files = [file for file in files_in(folder, ".txt") if not _is_about_the_set(file)]
    files = [file for file in files if file.parent.name == "label_2"] or files
    if not files:
        raise InputError(f"{folder} is no folder with a .txt file for each image; check FORMAT")
    found: dict[str, Path] = {}
    for file in files:
        if found.setdefault(file.stem, file) != file:
            raise InputError(
                f"{found[file.stem]} and {file} name the same image; give one of their folders"
            )
    return found


def _is_about_the_set(file: Path) -> bool:
    """The name alone cannot tell: test.txt may hold the labels of test.jpg."""
    text = read_text(file).strip().lower()
    if text.endswith(PICTURE_SUFFIXES):
        return True
    cells = text.split()
    has_rows = len(cells) >= 5 and all(map(is_number, cells[-4:]))
    return not has_rows and file.name.lower().partition(".")[0] in (*_NOT_LABELS, *_SPLITS)


def _picture_folders(labels: Path) -> Iterator[Path]:
    yield labels
    parts = labels.absolute().parts
    if found := [index for index, part in enumerate(parts) if part in _PICTURE_FOLDERS]:
        for name in _PICTURE_FOLDERS[parts[found[-1]]]:
            yield Path(*parts[: found[-1]], name, *parts[found[-1] + 1 :])


def _listed(root: Path | None, folders: set[str]) -> Iterator[str]:
    """CVAT's train.txt is the only trace of an empty image in an export without pictures."""
    for file in filter(_is_about_the_set, files_in(root, ".txt", deep=False) if root else ()):
        for path in map(PureWindowsPath, read_names(file)):
            if path.suffix.lower() in PICTURE_SUFFIXES and path.parent.name in folders:
                yield path.stem


def _description(path: Path) -> _Description:
    """From the folder itself, or from the data set's root above labels/SPLIT or SPLIT/labels."""
    if path.suffix.lower() in _YAML:
        return _from_yaml(path) or _Description(path.parent)
    folder = path.absolute()
    inside = folder.name in ("labels", "data") or folder.name.startswith("obj_")
    split = folder.parent.name == "labels" or (inside and folder.parent.name.lower() in _SPLITS)
    for each in [folder, *folder.parents][: 3 if split else 2 if inside else 1]:
        for file in files_in(each, ".names", deep=False) or list(each.glob("classes.txt")):
            return _Description(each, dict(enumerate(read_names(file))))
        files = (f for f in files_in(each, *_YAML, deep=False) if b"names" in f.read_bytes())
        for found in filter(None, map(_from_yaml, files)):
            return found
    return _Description()


def _from_yaml(path: Path) -> _Description | None:
    data = read_yaml(path, "data set's description")
    if not isinstance(data, dict) or "names" not in data:
        return None
    try:
        names = data["names"]
        pairs = enumerate(names) if isinstance(names, list) else names.items()
        points, values = data.get("kpt_shape", (0, 0))
        named = {int(number): str(name) for number, name in pairs}
        return _Description(path.parent, named, int(points) * int(values) or None)
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"{path}: write names as a list or by number, and any kpt_shape as [17, 3]"
        ) from error


def _yolo_side(
    files: Sequence[Path | None],
    names: Mapping[int, str] | None,
    keypoints: int | None,
    scored: bool,
) -> list[Annotation]:
    """Keypoints cannot be told from a polygon in one row, but every row has as many of them."""
    lengths = [length for file in filter(None, files) for length in parse_rows(file, len)]
    spare = {length - 5 - scored - (keypoints or _COCO_KEYPOINT_VALUES) for length in lengths}
    pose = (keypoints or _COCO_KEYPOINT_VALUES) if spare <= {0, 1} else 0
    if not pose and len(lengths) >= 10 and len(set(lengths)) == 1 and lengths[0] > 11:
        raise InputError(
            f"every row of {next(filter(None, files)).parent} has {lengths[0]} values, as "
            "keypoints do; give their kpt_shape in the truth's data.yaml, and run the "
            "detector with save_conf"
        )
    found: list[Annotation] = []
    for frame, file in enumerate(files):
        parse = partial(_yolo_row, frame, names or {}, pose, scored)
        found += parse_rows(file, parse) if file else ()
    return found


def _yolo_row(
    frame: int, names: Mapping[int, str], pose: int, scored: bool, cells: Sequence[str]
) -> Annotation:
    """A tracker's id may end any row."""
    number, *values = numbers(cells, _YOLO_ROW)
    if len(values) < 4:
        raise BadRow(f"the row has {len(cells)} value(s); {_YOLO_ROW}")
    length = 4 + pose if pose else (len(values) - scored) // 2 * 2
    shape, rest = values[: 4 if pose else length], values[length:]
    tracked = len(rest) > scored
    if scored and (length < 4 or (tracked and not (rest[-1].is_integer() and rest[-1] >= 1))):
        raise BadRow("the row has no confidence; run the detector with save_txt and save_conf")
    if tracked and not rest[-1].is_integer():
        raise BadRow("the row ends in a confidence; are --truth and --detections swapped?")
    if not -1 <= min(shape) <= max(shape) <= 2:
        raise BadRow(f"{max(shape, key=abs):g} is no fraction of the image; {_YOLO_ROW}")
    if len(shape) == 4:
        x, y, width, height = shape
        box = checked_box(x - width / 2, y - height / 2, width, height, _YOLO_ROW)
    else:
        left, top = min(shape[::2]), min(shape[1::2])
        box = left, top, max(shape[::2]) - left, max(shape[1::2]) - top
    index = whole(number, "class", _YOLO_ROW)
    return Annotation(frame, Category(names.get(index), index), box, rest[0] if scored else 1.0)


def _named_as_the_truth(
    seen: Sequence[Annotation], names: Mapping[int, str], inputs: Inputs
) -> list[Annotation]:
    """A stock model numbers its classes as COCO does, whatever the data set does."""
    if beyond := sorted({each.category.number or 0 for each in seen} - names.keys()):
        raise InputError(
            f"{inputs.detections} has class {some(beyond)}, which the truth does not name, so the "
            "detector has numbers of its own; give those of people, as in --detector-classes 0"
        )
    if len(names) > 1:
        inputs.notes.append(
            "the detector is taken to number its classes as the truth does; if it does not, give "
            "its numbers as --detector-classes"
        )
    named = {number: Category(name, number) for number, name in names.items()}
    return [each._replace(category=named[each.category.number or 0]) for each in seen]


def _size(image: _Image) -> tuple[int, int]:
    if not image.picture:
        raise InputError(
            f"the zone is in pixels, YOLO's boxes are fractions, and there is no picture of "
            f"{image.name} to measure; give --images FOLDER or --image-size WIDTHxHEIGHT"
        )
    try:
        with Image.open(image.picture) as picture:
            # Labels are drawn on the upright picture. A PNG's EXIF would cost decoding all of it.
            turned = picture.format != "PNG" and picture.getexif().get(_EXIF_ORIENTATION, 1) > 4
            return picture.size[::-1] if turned else picture.size
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot measure {image.picture}; give --image-size") from error


def _in_pixels(each: Annotation, width_px: int, height_px: int) -> Annotation:
    left, top, width, height = each.box
    return each._replace(
        box=(left * width_px, top * height_px, width * width_px, height * height_px)
    )
