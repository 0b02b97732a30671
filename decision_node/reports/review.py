"""The files of the review page."""

from __future__ import annotations

from pathlib import Path

from decision_node.reports.page import render
from decision_node.review.server import Assets

_TYPES = {".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8"}


def review_assets(by: str, definition: str | None, promise: str) -> Assets:
    """``definition`` is the team's text on what a hazard is, ``promise`` what to certify."""
    page = render("review.html", by=by, definition=definition, promise=promise)
    files = Path(__file__).with_name("review_page").iterdir()
    return {
        "/": ("text/html; charset=utf-8", page.encode(errors="replace")),
        **{f"/{f.name}": (_TYPES[f.suffix], f.read_bytes()) for f in files if f.suffix in _TYPES},
    }
