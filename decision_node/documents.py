"""Strict YAML, for the files in which a typo must never switch something off."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from decision_node.errors import InputError, suggest

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 200_000

_KINDS = {
    "object": "a mapping of keys to values",
    "array": "a list, such as [a, b]",
    "string": "text (put it in quotes)",
    "number": "a number, such as 0.5",
    "integer": "a whole number",
    "boolean": "true or false",
    "null": "empty",
}
_BOUNDS = {
    "minimum": "use at least {}",
    "maximum": "use at most {}",
    "exclusiveMinimum": "use more than {}",
    "exclusiveMaximum": "use less than {}",
    "minItems": "list at least {}",
    "maxItems": "list at most {}",
    "minProperties": "give at least {}",
    "maxProperties": "give at most {}",
    "minLength": "it cannot be empty",
    "const": "this release reads only {!r}, without quotes",
    "enum": "use one of {}",
}


class _Loader(yaml.SafeLoader):
    """Refuses duplicate keys and deep nesting, and leaves dates as text."""

    _depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise yaml.YAMLError(f"nested more than {MAX_DEPTH} deep")
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"the key {key.value!r} appears twice; keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)

    def flatten_mapping(self, node: Any) -> None:
        super().flatten_mapping(node)
        if len(node.value) > MAX_VALUES:
            raise yaml.YAMLError(f"merges more than {MAX_VALUES} values")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, date: date.value)
for _dialect in (_Loader, _Dumper):  # YAML 1.1 reads 1e-3 as text; people mean a number.
    _dialect.add_implicit_resolver(
        "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
    )


def read_yaml(path: Path, what: str) -> Any:
    """The file's content as plain data. ``what`` names the kind of file in errors."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {what} {path}: {error.strerror}; check the path") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 20} MiB; is it really a {what}?")
    try:
        return yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: {error.problem}{_hint(content)}") from error
    except yaml.reader.ReaderError as error:
        raise InputError(f"{path} is not text ({error.reason}); save it as UTF-8") from error
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise InputError(f"{path}: {error}; is it really a {what}?") from error


def _hint(content: bytes) -> str:
    """The causes of a syntax error that an editor does not show."""
    if "\N{NO-BREAK SPACE}".encode() in content:
        return "; replace the file's non-breaking spaces with plain ones"
    return "; YAML takes spaces, not tabs" if b"\t" in content else ""


def dump_yaml(document: Mapping[str, Any]) -> str:
    return yaml.dump(
        document, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True
    )


def validate(document: Any, schema: Mapping[str, Any], origin: str) -> None:
    """Raise for the first thing that breaks a JSON Schema, naming the file, key and fix.

    A ``description`` beside a ``pattern`` is shown as the fix.
    """
    import jsonschema  # Here, because the recorder only writes YAML and would carry 6 MB for it.

    _check_plain(document, origin)
    errors = jsonschema.Draft7Validator(schema).iter_errors(document)
    # Another format explains everything else, and a misspelt key explains a missing one.
    order = {"const": 0, "additionalProperties": 1}
    if error := min(errors, key=lambda e: order.get(str(e.validator), 2), default=None):
        key = ".".join(map(str, error.absolute_path))
        raise InputError(f"{origin}: {key + ': ' if key else ''}{_explain(error)}")


def _check_plain(document: Any, origin: str) -> None:
    """Refuse what a schema cannot see: NaN passes every bound, and aliases expand without end."""
    unvisited: list[tuple[tuple[str, ...], Any]] = [((), document)]
    count = 0
    while unvisited:
        path, value = unvisited.pop()
        where = f"{origin}: {'.'.join(path)}"
        count += 1
        if count > MAX_VALUES or len(path) > MAX_DEPTH:
            raise InputError(f"{origin} expands past {MAX_VALUES} values; remove its aliases")
        if isinstance(value, dict):
            for key, item in value.items():
                if not isinstance(key, str):
                    raise InputError(f"{where}: the key {key!r} is not text; put it in quotes")
                unvisited.append(((*path, key), item))
        elif isinstance(value, list):
            unvisited += [((*path, str(i)), item) for i, item in enumerate(value)]
        elif isinstance(value, float) and not math.isfinite(value):
            raise InputError(f"{where}: found {value}; use a finite number")
        elif not isinstance(value, (str, int, float, type(None))):
            raise InputError(f"{where}: found {type(value).__name__}; remove its YAML tag")


def _explain(error: Any) -> str:
    rule, wanted, found = error.validator, error.validator_value, error.instance
    shown = "nothing" if found is None else f"{found!r:.60}"
    if rule == "additionalProperties":
        known = error.schema["properties"]
        unknown = next(key for key in found if key not in known)
        return f"unknown key {unknown!r}; {suggest(unknown, known)}"
    if rule == "required":
        return f"{next(key for key in wanted if key not in found)!r} is missing; add it"
    if rule == "type":
        kinds = [wanted] if isinstance(wanted, str) else wanted
        return f"found {shown}; it must be {' or '.join(_KINDS[kind] for kind in kinds)}"
    if rule in _BOUNDS:
        return f"found {shown}; {_BOUNDS[rule].format(wanted)}"
    return f"found {shown}; {error.schema.get('description', error.message)}"
