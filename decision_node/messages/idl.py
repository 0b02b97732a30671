"""``.msg`` text from the IDL that rosidl accepts. Constants and defaults are left out.

A robot has no rosbags, whose parser also takes seconds over a constant such as ``((1))``.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from decision_node.errors import InputError

_MSG_WORDS = {
    "boolean": "bool",
    "octet": "byte",
    "float": "float32",
    "double": "float64",
    "short": "int16",
    "long": "int32",
    "long long": "int64",
    "unsigned short": "uint16",
    "unsigned long": "uint32",
    "unsigned long long": "uint64",
}
_IGNORED = re.compile(r""""(\\.|[^"\\])*"?|'\\?.'|(//|#)[^\n]*|/\*.*?(\*/|\Z)""", re.DOTALL)
"""Literals, comments and directives."""
_ANNOTATION = re.compile(r"@[\w:]+\s*(\(([^()]|\([^()]*\))*\))?")
_ENUM = re.compile(r"\benum \w+ ?\{[^{}]*\}")
"""rosidl passes over these, and lets no field use one."""
_SECTION = re.compile(r"^=+\s*\nIDL:.*", re.MULTILINE)
_DECLARATION = re.compile(
    r"(?P<sequence>sequence<)?(?P<type>(unsigned )?long long|unsigned \w+|[\w:]+)\b"
    r"(<(?P<characters>\w+)>)?(?(sequence)(,(?P<items>\w+))?>) ?"
    r"(?P<names>\w+(\[\w+\])?(,\w+(\[\w+\])?)*)",
    re.ASCII,
)

_Type = tuple[str, str]
"""The element and the brackets, as a ``.msg`` file writes them."""


def texts_of_idl(idl: str) -> dict[str, str]:
    """By full name, from one ``.idl`` file or from the files that rosbag2 joins and embeds."""
    return {name: text for file in _SECTION.split(idl) for name, text in _structs(file)}


def _structs(idl: str) -> Iterator[tuple[str, str]]:
    code = _ENUM.sub("", " ".join(_ANNOTATION.sub(" ", _IGNORED.sub(" ", idl)).split()))
    parts = re.split(r"([;{}])", re.sub(r" ?([][<>,=]|::) ?", r"\1", code) + ";")
    scope: list[str] = []
    lines: list[str] = []
    constants: dict[str, str] = {}
    typedefs: dict[str, _Type] = {}
    for statement, end in zip(map(str.strip, parts[::2]), parts[1::2], strict=False):
        keyword, _, rest = statement.partition(" ")
        if end == "{" and keyword in ("module", "struct") and rest.isidentifier():
            scope.append(rest)
        elif end == "}" and scope and not statement:
            if lines and len(scope) == 3:
                yield "/".join(scope), "".join(lines)
            lines = []
            scope.pop()
        elif end != ";":
            raise _unreadable(statement + end)
        elif keyword == "const":
            declared, _, value = rest.partition("=")
            constants[declared.rpartition(" ")[2]] = value
        elif keyword == "typedef":
            typedefs |= _declared(rest, typedefs, constants)
        elif statement:
            fields = _declared(statement, typedefs, constants)
            lines += [f"{element}{array} {name}\n" for name, (element, array) in fields.items()]


def _declared(
    statement: str, typedefs: Mapping[str, _Type], constants: Mapping[str, str]
) -> dict[str, _Type]:
    def number(word: str) -> str:
        if not re.fullmatch(r"[1-9][0-9]{0,8}", value := constants.get(word, word)):
            raise _unreadable(statement)
        return value

    found = _DECLARATION.fullmatch(statement)
    if not found or found["type"] == "wchar":
        raise _unreadable(statement)
    word = found["type"].removeprefix("::").replace("::msg::", "/")
    element, array = typedefs.get(word, (_MSG_WORDS.get(word, word), ""))
    if found["characters"]:
        element += f"<={number(found['characters'])}"
    if found["sequence"]:
        array += f"[<={number(found['items'])}]" if found["items"] else "[]"
    declared = {}
    for declarator in found["names"].split(","):
        name, _, length = declarator.rstrip("]").partition("[")
        brackets = f"{array}[{number(length)}]" if length else array
        if brackets.count("[") > 1 or len(element) > 255:
            raise _unreadable(statement)
        declared[name] = element, brackets
    return declared


def _unreadable(statement: str) -> InputError:
    return InputError(f"{statement!r:.60} is not IDL for a ROS message; check the definition")
