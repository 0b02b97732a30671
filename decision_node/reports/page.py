"""What the HTML reports share: one self-contained file, escaped text and inline charts."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import jinja2
import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from decision_node.reports.terminal import figure

HAZARD, CLEAR, ACCENT, MUTED, GOOD = "#c8402f", "#3b7bbf", "#e09f1f", "#77808a", "#2e8b57"
PANEL_IN = 4.2
"""The width at which a chart's text can be read both on a phone and on half of an A4 page."""

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("decision_node.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    extensions=["jinja2.ext.do"],
)
_TEMPLATES.filters["figure"] = figure

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # A dollar sign in a recording's name is a dollar sign.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=[CLEAR, HAZARD, ACCENT, GOOD, MUTED]),
    "legend.frameon": False,
}


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(**values)


@contextmanager
def chart(width_in: float = 9.0, height_in: float = 3.0) -> Iterator[Figure]:
    """A figure in the reports' style. Call ``svg`` on it inside the block."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # Text stays text in the SVG, so it is the browser's fonts that must have the glyph.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield Figure(figsize=(width_in, height_in), layout="constrained")


def panel(height_in: float = 2.8) -> AbstractContextManager[Figure]:
    """A chart for a ``.panels`` block, which shows two side by side where there is room."""
    return chart(PANEL_IN, height_in)


def svg(drawing: Figure) -> Markup:
    text = io.StringIO()
    drawing.savefig(
        text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
    )
    document = text.getvalue()
    return Markup(document[document.index("<svg") :])
