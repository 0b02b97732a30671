"""Stop or continue, from a detector's scores. Only the names in ``__all__`` are public."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from decision_node.errors import InputError

if TYPE_CHECKING:
    from decision_node.core.policy import Policy
    from decision_node.policy_file import load_policy, save_policy
    from decision_node.tuning.arrays import calibrate
    from decision_node.tuning.requirements import Requirements
    from decision_node.tuning.tune import Tuning

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "Policy",
    "Requirements",
    "Tuning",
    "__version__",
    "calibrate",
    "load_policy",
    "save_policy",
]

# Imported on first use, because a robot runs the node without SciPy.
_MODULES = {
    "Policy": "core.policy",
    "Requirements": "tuning.requirements",
    "Tuning": "tuning.tune",
    "calibrate": "tuning.arrays",
    "load_policy": "policy_file",
    "save_policy": "policy_file",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
