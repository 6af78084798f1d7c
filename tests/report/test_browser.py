import re

import pytest

from tests.browser import opened
from tests.report.cases import AWKWARD, MARKUP, study

PHONE = {"viewport": {"width": 390, "height": 800}, "offline": True}
_ALL_DRAWN = """() => Bokeh.documents.length == document.querySelectorAll('.plot').length
    && Bokeh.documents.every(each => each.is_idle)"""
# Each plot once it has stopped moving: its frame, and the boxes of the text on its axes.
_PLOTS = """async () => {
    const views = Bokeh.documents.map(each => Bokeh.index.get_one(each.roots()[0]))
    const sizes = () => JSON.stringify(views.map(view => [view.bbox, view.frame.bbox]))
    for (let last, calm = 0; calm < 4; last = sizes()) {
        await new Promise(requestAnimationFrame)
        // In Bokeh 3.8, a plot that is drawn may never say that it is ready.
        const patience = new Promise(resolve => setTimeout(resolve, 3000))
        await Promise.race([Promise.all(views.map(view => view.ready)), patience])
        calm = last == sizes() ? calm + 1 : 0
        last = sizes()
    }
    const names = axis => [...new Map(axis.major_label_overrides.entries?.()).values()]
    return views.map(view => ({
        width: view.frame.bbox.width,
        height: view.frame.bbox.height,
        rows: names(view.model.left[0]),
        columns: names(view.model.below[0]),
        is_turned: view.model.below[0].major_label_orientation == "vertical",
        cells: view.model.renderers.filter(r => r.tags.includes("cells")).map(r => r.visible),
    }))
}"""
_RIGHTMOST = """() => Math.max(...[...document.querySelectorAll("td, th, .plot, p")]
    .map(each => each.getBoundingClientRect().left + each.scrollWidth))"""


def address_of(name, folder):
    return study(name).report(folder / "report.html").as_uri()


def plots_of(page):
    page.wait_for_function(_ALL_DRAWN)
    return page.evaluate(_PLOTS)


@pytest.mark.parametrize("name", ["four", "race", "bootstrap", "fussy", "classes"])
def test_on_a_phone_every_plot_has_room_and_labels_that_differ(browser, name, tmp_path):
    with opened(browser, address_of(name, tmp_path), **PHONE) as page:
        plots = plots_of(page)
        assert len(plots) == page.locator(".plot:has(canvas)").count() > 1
        for plot in plots:
            assert plot["width"] >= 160
            assert len(set(plot["rows"])) == len(plot["rows"])
            lines = [label.count("\n") + 1 for label in plot["rows"]]
            assert 14 * max(lines, default=0) * len(lines) <= plot["height"]
        assert page.evaluate(_RIGHTMOST) <= 391
        assert page.locator(".headline").bounding_box()["y"] < 300
        name_cell, estimate = (page.locator("td").nth(n).bounding_box() for n in range(2))
        assert estimate["x"] == name_cell["x"]
        if name == "four":
            shown = [label.replace("\n", "").replace(" ", "") for label in plots[1]["rows"]]
            named = page.locator("table").nth(1).locator("td:first-child").all_inner_texts()
            assert shown == [each.replace(" ", "") for each in named]


@pytest.mark.parametrize(
    ("name", "place", "key", "narrow", "wide"),
    [("windows", 0, "is_turned", True, False), ("wide", 1, "cells", [False], [True])],
)
def test_dates_and_numbers_never_overlap(browser, tmp_path, name, place, key, narrow, wide):
    with opened(browser, address_of(name, tmp_path), **PHONE) as page:
        assert plots_of(page)[place][key] == narrow
        page.set_viewport_size({"width": 1000, "height": 800})
        assert plots_of(page)[place][key] == wide


def test_the_page_is_dark_on_a_dark_screen_but_light_on_paper(browser, tmp_path):
    look = """() => [getComputedStyle(document.body).backgroundColor,
        getComputedStyle(document.querySelector(".plot")).filter != "none"]"""
    with opened(browser, address_of("fixed", tmp_path), color_scheme="dark") as page:
        assert page.evaluate(look) == ["rgb(23, 23, 23)", True]
        page.emulate_media(media="print")
        assert page.evaluate(look) == ["rgb(255, 255, 255)", False]


@pytest.mark.parametrize("width", [390, 1000])
def test_printed_plots_fit_the_paper_whatever_the_window(browser, tmp_path, width):
    overflows = """() => [...document.querySelectorAll(".plot")].map(each =>
        each.getBoundingClientRect().right - each.parentNode.getBoundingClientRect().right)"""
    window = {"width": width, "height": 800}
    with opened(browser, address_of("many", tmp_path), viewport=window) as page:
        plots_of(page)
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 672, "height": 1000})  # A4, less its margins
        assert max(page.evaluate(overflows)) <= 0


def test_users_text_stays_text_in_the_page_its_labels_and_its_tooltips(browser, tmp_path):
    results = study("awkward")
    with opened(browser, results.report(tmp_path / "report.html").as_uri(), offline=True) as page:
        plots_of(page)
        assert MARKUP in page.title()
        assert all(name in page.inner_text("table") for name in AWKWARD[:4])
        assert f"ValueError: {MARKUP}" in page.inner_text("main")
        plot = page.locator(".plot").first
        plot.scroll_into_view_if_needed()
        box, score = plot.bounding_box(), results.scores["score"][0]
        x, y = page.evaluate(
            """score => { const {frame} = Bokeh.index.get_one(Bokeh.documents[0].roots()[0])
            return [frame.x_scale.compute(0), frame.y_scale.compute(score)] }""",
            score,
        )
        page.mouse.move(box["x"] + x, box["y"] + y, steps=3)
        page.get_by_text(f"{MARKUP}, 2024-").wait_for()
        assert page.locator("img").count() == 0
    axis = results.plot("intervals").yaxis[0]
    assert not re.search(r"\$\$|\\\(", "".join(axis.major_label_overrides.values()))
