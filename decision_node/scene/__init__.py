"""Detections to a score: the same code live and offline, with no I/O and no threshold."""
