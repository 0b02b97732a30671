"""Writing a file whole or not at all, and naming one by its content."""

from __future__ import annotations

import hashlib
import os
import secrets
import shutil
from pathlib import Path

from decision_node.errors import InputError


def write_atomically(path: Path, *content: str | bytes | memoryview) -> None:
    """Replace ``path`` in one step, so that a failure or a power cut leaves the old file."""
    target = path.resolve()  # Write through a symbolic link, not over it.
    scratch = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        with scratch.open("xb") as file:
            file.writelines(part.encode() if isinstance(part, str) else part for part in content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        if scratch.exists():
            scratch.unlink()
        raise InputError(f"cannot write {path}: {error.strerror}; choose another path") from error


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
