"""The shared style, and that the checks of a layout find what they look for."""

from decision_node.reports.page import chart, panel, render, svg
from test.support.layout import assert_readable, phone_faults, print_faults


def show(page, body):
    page.set_content(render("page.html").replace("</body>", f"{body}</body>"))


def drawn(frame):
    with frame as drawing:
        drawing.subplots().set_xlabel("threshold")
        return svg(drawing)


def test_a_panel_and_a_long_name_can_be_read_on_a_phone_and_in_print(page):
    facts = f'<table class="facts"><tr><th>sha256</th><td>{"ab12" * 16}</td></tr></table>'
    show(page, f'{facts}<div class="panels"><figure>{drawn(panel())}</figure></div>')
    assert_readable(page)


def test_the_checks_find_each_kind_of_fault(page):
    rows = "".join(f"<p>event{number}x</p>" for number in range(9))
    show(
        page,
        f'<div style="height: 3rem; overflow: auto">{rows}</div><p style="width: 1em">recall</p>'
        f'<p style="width: 500px">wide</p>{drawn(chart())}',
    )
    kinds = ("515 px wide", "scrolls or clips", "broken word", "small chart text")
    found = {fault.split(":")[0] for fault in phone_faults(page)}
    assert found == set(kinds)
    assert "not printed: event8x" in print_faults(page)
