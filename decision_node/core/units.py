"""Time is integer nanoseconds everywhere inside the product."""

NS_PER_MS = 1_000_000
NS_PER_S = 1_000_000_000
NS_PER_HOUR = 3600 * NS_PER_S


def to_ns(seconds: float) -> int:
    return round(seconds * NS_PER_S)
