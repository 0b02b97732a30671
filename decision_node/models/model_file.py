"""A model's description and its file, read and checked without loading anything heavy."""

from __future__ import annotations

import os
from importlib.util import find_spec
from pathlib import Path

from decision_node.core import policy_schema
from decision_node.core.policy import Model
from decision_node.documents import read_yaml, validate
from decision_node.errors import InputError, require
from decision_node.files import sha256_of

_PACKAGES = {"onnxruntime": "onnxruntime", "numpy": "numpy", "PIL": "pillow"}
_DESCRIPTION = policy_schema.mapping(
    ("verifier",),
    format={"const": policy_schema.FORMAT},
    verifier=policy_schema.mapping(("model",), model=policy_schema.MODEL),
)


def load_model(path: Path) -> Model:
    """Read a file that holds just a policy's ``verifier``, as ``export-detr`` prints it."""
    document = read_yaml(path, "model description")
    validate(document, _DESCRIPTION, str(path))
    keys = document["verifier"]["model"]
    keys["path"] = str(path.absolute().parent / os.path.expanduser(keys["path"]))
    keys |= {key: tuple(value) for key, value in keys.items() if isinstance(value, list)}
    return Model(**keys)


def check_runtime() -> None:
    for module, package in _PACKAGES.items():
        if not find_spec(module):
            require(module, "an ONNX model", f"python3 -m pip install {package}")


def checked_sha256(model: Model) -> str:
    """The hash of the model's file, which is the policy's if that states one."""
    path = Path(model.path)
    if not path.is_file():
        raise InputError(f"there is no model file {path}; check the verifier's path")
    try:
        found = sha256_of(path)
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror}") from error
    if model.sha256 not in (None, found):
        raise InputError(
            f"{path} has sha256 {found}, but the policy was tuned for {model.sha256};"
            " restore that model, or tune again with this one"
        )
    return found
