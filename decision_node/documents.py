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
MAX_GENERATED_BYTES = 16 << 20
MAX_DEPTH = 32
MAX_VALUES = 200_000
MAX_DIGITS = 200
"""A longer whole number may not fit a float, and takes quadratic time to convert."""

_NUMBER_TAGS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float")
# PyYAML converts scalars and escapes unchecked: `!!bool x` is a KeyError, `!!int ""` an IndexError.
_UNREADABLE = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)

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
_QuickParser: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class PastLimit(yaml.MarkedYAMLError):
    """YAML that may be well formed, but is too large or too deep to read."""


class _Limits(yaml.composer.Composer):
    """Measures a document as if its aliases were written out, before anything expands them."""

    max_bytes = MAX_BYTES
    _depth = _values = _characters = 0

    def compose_document(self) -> Any:
        self.anchors = {}
        self._sizes: dict[str, tuple[int, int]] = {}
        return super().compose_document()

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()  # type: ignore[attr-defined]
        before = self._values, self._characters
        self._depth += 1
        if self._depth > MAX_DEPTH:
            problem = f"nested more than {MAX_DEPTH} deep; flatten it"
            raise PastLimit(problem=problem, problem_mark=event.start_mark)
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(event, yaml.AliasEvent):
            # An anchor with no size yet contains this alias, and so has no end.
            self._count(event, *self._sizes.get(str(event.anchor), (MAX_VALUES, 0)))
        else:
            self._count(event, 1, len(getattr(event, "value", "")))
            if event.anchor:
                self._sizes[event.anchor] = self._values - before[0], self._characters - before[1]
        if node.tag in _NUMBER_TAGS and len(node.value) > MAX_DIGITS:
            problem = f"a number has over {MAX_DIGITS} characters; shorten it, or put it in quotes"
            raise PastLimit(problem=problem, problem_mark=event.start_mark)
        return node

    def _count(self, event: Any, values: int, characters: int) -> None:
        self._values += values
        self._characters += characters
        if self._values > MAX_VALUES or self._characters > self.max_bytes:
            problem = (
                f"it expands past {MAX_VALUES:,} values or {self.max_bytes >> 20} MiB; "
                "shorten it, or remove its aliases"
            )
            raise PastLimit(problem=problem, problem_mark=event.start_mark)


class _Loader(_Limits, yaml.SafeLoader):
    """Refuses duplicate keys, and leaves dates as text."""

    def compose_mapping_node(self, anchor: Any) -> Any:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _problem(key, "a list or mapping is used as a key; use a name")
            if key.value in seen:
                raise _problem(key, f"the key {key.value!r:.60} appears twice; keep one")
            seen.add(key.value)
        return node

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except _UNREADABLE as error:
            found = f"{node.value!r:.60}" if isinstance(node, yaml.ScalarNode) else "this"
            problem = f"{found} is no {node.tag.rpartition(':')[2]}; remove its tag, or quote it"
            raise _problem(node, problem) from error


class _FastLoader(_Limits, _QuickParser):  # type: ignore[misc]
    """Only the parser is libyaml's: its composer overflows the stack on deep nesting."""

    __init__ = _QuickParser.__init__
    max_bytes = MAX_GENERATED_BYTES


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


_Loader.add_constructor(
    "tag:yaml.org,2002:timestamp", _Loader.yaml_constructors["tag:yaml.org,2002:str"]
)
for _dialect in (_Loader, _Dumper):  # YAML 1.1 reads 1e-3 as text; people mean a number.
    _dialect.add_implicit_resolver(
        "tag:yaml.org,2002:float",
        re.compile(r"^[-+]?\d+(\.\d*)?[eE][-+]?\d+$"),
        list("-+0123456789"),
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
        raise InputError(f"{path}, line {line}: {error.problem!s:.200}{_hint(content)}") from error
    except yaml.reader.ReaderError as error:
        raise InputError(f"{path} is not text ({error.reason}); save it as UTF-8") from error
    except _UNREADABLE as error:
        raise InputError(f"{path}: {error!s:.200}; is it really a {what}?") from error


def read_generated_yaml(path: Path) -> Any:
    """What another program wrote. Raises ``PastLimit``, or another ``YAMLError`` for damage."""
    if (size := path.stat().st_size) > MAX_GENERATED_BYTES:
        raise PastLimit(problem=f"it is over {MAX_GENERATED_BYTES >> 20} MiB; shorten it")
    with path.open("rb") as file:
        content = file.read(size)  # Reading sets aside as much memory as it is asked for.
    try:
        return yaml.load(content, _FastLoader)
    except _UNREADABLE as error:
        raise yaml.YAMLError from error


def _problem(node: Any, words: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=words, problem_mark=node.start_mark)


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

    A ``description`` is shown as the fix for a ``pattern``, and for a value that was left empty.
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
    """Refuse what a schema cannot see: NaN passes every bound, and aliases add to the depth."""
    unvisited: list[tuple[tuple[str, ...], Any]] = [((), document)]
    while unvisited:
        path, value = unvisited.pop()
        where = f"{origin}: {'.'.join(path)}"
        if len(path) > MAX_DEPTH:
            raise InputError(
                f"{origin}: {path[0]:.60}: nested more than {MAX_DEPTH} deep; flatten it"
            )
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
    if rule == "type" and not (found is None and "description" in error.schema):
        kinds = [wanted] if isinstance(wanted, str) else wanted
        return f"found {shown}; it must be {' or '.join(_KINDS[kind] for kind in kinds)}"
    if rule in _BOUNDS:
        return f"found {shown}; {_BOUNDS[rule].format(wanted)}"
    return f"found {shown}; {error.schema.get('description', error.message)}"
