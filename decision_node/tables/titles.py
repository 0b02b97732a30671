"""What a column's title says about it: an export's own time, a unit, a time or a group."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence

from decision_node.tables.layout import title_key

ROSTOPIC_TIME = "%time"
PLOTJUGGLER_TIME = "__time"

_UNITS = {
    "nanoseconds": "ns|nsecs?|nanos|nanosec|nanoseconds",
    "microseconds": "us|usecs?|micros|microseconds",
    "milliseconds": "ms|msecs?|millis|milliseconds",
}
_ANY_UNIT = "|".join(["s|secs?|seconds|utc|iso", *_UNITS.values()])
_CLOCKS = (
    "abs|arrival|bag|capture|date|elapsed|epoch|frame|gps|header|local|log|publish|receive|"
    "received|recv|rel|relative|ros|sim|system|unix|utc|video|wall"
)
_NUMBERED = "id|idx|index|no|nr|num|number"
_GROUPS = (
    "bag|bagfile|clip|drive|episode|file|filename|group|log|mission|recording|rollout|rosbag|"
    "route|run|scenario|scene|seq|sequence|session|trial|trip|video"
)

# These match a title's words. Other words before "time" make a latency, as in inference_time.
_TIME = re.compile(
    rf"((.* )?(stamp|timestamp|datetime)s?( (?!age|delay|diff|latency)\w+)?"
    rf"|(({_CLOCKS}) ?)*(t|ts|times?|date|clock)|(elapsed|epoch|unix) (s|secs?|seconds)"
    rf"|secs?|seconds|utc|(created|logged|recorded) at)(( in)? ({_ANY_UNIT}))?"
)
_FRAME_NUMBER = re.compile(rf"frame( ?({_NUMBERED}))?|(.* )?header seq")
_GROUP = re.compile(rf"(?!image|img|frame|.*header )(.* )?({_GROUPS})( ?({_NUMBERED}|name|path))?")


def unit_in(title: str) -> str | None:
    """The part of a second that the title ends with, as ``stamp_ns`` and ``Time (ms)`` do."""
    last = _words(title).rpartition(" ")[2]
    return next((unit for unit, names in _UNITS.items() if re.fullmatch(names, last)), None)


def is_rostopic_time(title: str) -> bool:
    """``rostopic echo -p`` writes its own time and a message's stamps in nanoseconds."""
    return bool(re.fullmatch(rf"{ROSTOPIC_TIME}|field\.(.*\.)?stamp", title_key(title)))


def like_groups(titles: Sequence[str]) -> list[str]:
    return _matching(_GROUP, titles)


def unused_notes(unused: Sequence[str], timed: bool, grouped: bool) -> Iterator[str]:
    """Notes on the unused columns that look like the times or the groups that a table lacks."""
    flatters = "so held-out figures can look far better than they are"
    untimed = f"without times, neighbouring frames count as independent, {flatters}"
    if not timed and (times := _matching(_TIME, unused)):
        yield f"{_unused(times, 'time')}; {untimed}; give --time-column {_first(times)}"
    if not timed and (numbers := _matching(_FRAME_NUMBER, unused)):
        fix = "divide by the frame rate, and give those seconds as --time-column"
        why = "" if times else f"; {untimed}; {fix}"
        yield _unused(numbers, "a frame number") + why
    if not grouped and (groups := like_groups(unused)):
        yield (
            f"{_unused(groups, 'a recording name')}; the table counts as one recording, and one "
            f"drive's frames can be both tuned and tested on, {flatters}; if it holds several "
            f"recordings, give --group-column {_first(groups)}"
        )


def _matching(pattern: re.Pattern[str], titles: Sequence[str]) -> list[str]:
    return [title.strip() for title in titles if pattern.fullmatch(_words(title))]


def _words(title: str) -> str:
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", title).casefold().replace("\u03bc", "u")
    return " ".join(re.findall(r"[^\W_]+", spaced))


def _unused(titles: Sequence[str], kind: str) -> str:
    listed = ", ".join(map(repr, titles))
    if len(titles) == 1:
        return f"column {listed} looks like {kind} but is not used"
    return f"columns {listed} each look like {kind} but are not used"


def _first(titles: Sequence[str]) -> str:
    return shlex.quote(titles[0]) + (", or one of the others" if titles[1:] else "")
