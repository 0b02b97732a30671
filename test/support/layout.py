"""Whether the page that a Chromium tab shows can be read on a phone, and prints whole on A4."""

import re
import unicodedata
from collections import Counter
from pathlib import Path

import pytest

PHONE_PX, PRINTED_PX = 390, 680
"""The second is A4 less the pages' margins of 15 mm."""
SMALLEST_ON_A_PHONE_PX, SMALLEST_PRINTED_PX = 10, 9
A4_PT = (595, 842)
_FAULTS = Path(__file__).with_name("layout_faults.js").read_text()


def assert_readable(page):
    assert not (faults := phone_faults(page)), f"on a phone: {faults}"
    assert not (faults := print_faults(page)), f"in print: {faults}"


def phone_faults(page):
    return _faults_at(page, PHONE_PX, SMALLEST_ON_A_PHONE_PX)


def print_faults(page):
    """Every word on the screen must be in the PDF as often, unless it is marked screen-only."""
    shown = page.evaluate(
        """() => {
            const hidden = [...document.querySelectorAll(".screen-only")];
            hidden.forEach((each) => { each.style.display = "none"; });
            const text = document.body.innerText;
            hidden.forEach((each) => { each.style.display = ""; });
            return text;
        }"""
    )
    page.emulate_media(media="print")
    faults = _faults_at(page, PRINTED_PX, SMALLEST_PRINTED_PX)
    page.emulate_media(media="null")
    printed = _letters("".join(printed_pages(page)))
    words = Counter(map(_letters, shown.split()))
    return faults + [f"not printed: {w}" for w, n in words.items() if w and printed.count(w) < n]


def printed_pages(page):
    """The text of each sheet."""
    pdfium = pytest.importorskip("pypdfium2")
    with pdfium.PdfDocument(page.pdf(format="A4", prefer_css_page_size=True)) as document:
        assert all(sheet.get_size() == pytest.approx(A4_PT, abs=1) for sheet in document)
        return [sheet.get_textpage().get_text_bounded() for sheet in document]


def _faults_at(page, width_px, smallest_px):
    before = page.viewport_size
    page.set_viewport_size({"width": width_px, "height": 900})
    faults = page.evaluate(_FAULTS, smallest_px)
    page.set_viewport_size(before)
    return faults


def _letters(text):
    """A PDF has its own ligatures, spaces and hyphens."""
    return re.sub(r"[^0-9A-Za-z]", "", unicodedata.normalize("NFKC", text))
