"""Errors, and the words that tell users what to do about them."""

from __future__ import annotations

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class InputError(ValueError):
    """Bad input or usage. The message is one line: what was found, where, and what to do."""


IMPORT_ADVICE = (
    "turn MOT, KITTI, COCO or YOLO files into DATA with: decision-node import FORMAT "
    "--truth PATH --detections PATH --policy FILE -o FOLDER"
)


class UnknownName(LookupError):
    """A stored key or word that this release does not have, and that a later one may."""


def suggest(found: str, known: Iterable[str]) -> str:
    """The fix for a name that is not among the known ones, to end an error message."""
    names = sorted(known)
    if close := difflib.get_close_matches(found, names, n=1):
        return f"did you mean {close[0]!r}?"
    if not names:
        return "there are none"
    return "use one of " + ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")


def require(module: str, purpose: str, install: str) -> ModuleType:
    """Import an optional dependency, or refuse with the command that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f"{purpose} needs {module} ({error}); run: {install}") from error


def printable(text: str) -> str:
    """One line that cannot steer a terminal, whatever a user's file put into it."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
