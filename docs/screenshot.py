"""Makes report.png, beside this file."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright
from sklearn.datasets import load_diabetes
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import dcv

table = load_diabetes(as_frame=True).frame.rename(columns={"target": "progression"})
models = {
    "dummy": DummyRegressor(),
    "ridge": Ridge(alpha=0.1),
    "tree": DecisionTreeRegressor(max_depth=3),
    "forest": RandomForestRegressor(min_samples_leaf=5),
}
results = dcv.evaluate(models, table, "progression", cv=10, scoring="mae")

with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
    browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 950, "height": 1400}, device_scale_factor=1.2)
    page.goto(results.report(Path(folder) / "report.html").as_uri())
    page.wait_for_function("Bokeh.documents.length && Bokeh.documents.every(each => each.is_idle)")
    last = page.locator("figure").nth(2).bounding_box()
    top = {"x": 0, "y": 0, "width": 950, "height": last["y"] + last["height"] + 20}
    page.screenshot(path=Path(__file__).with_name("report.png"), clip=top)
