"""Stop or continue, from a detector's scores. Only the names in ``__all__`` are public."""

from decision_node.errors import InputError

__version__ = "0.1.0"
__all__ = ["InputError", "__version__"]
