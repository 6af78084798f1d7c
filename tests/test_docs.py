"""The manual's examples run and print what it shows, and its site builds without a broken link."""

import inspect
import re
import subprocess
import sys

import pytest

import dcv
import dcv.doctor
from tests.processes import ROOT, environment, run_script

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
# A block of text directly under an example is its output.
EXAMPLE = re.compile(
    r"(?<!<!-- not run -->\n)^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.S | re.M
)
ADDRESS = "tls://127.0.0.1:8786"

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (dcv, dcv.splits, dcv.shortcuts, dcv.doctor)
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
}
MEMBERS = {name: each for name, each in inspect.getmembers(dcv.Results) if name[0] != "_"}
FUNCTIONS = {name: each for name, each in (PUBLIC | MEMBERS).items() if inspect.isfunction(each)}


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))],
    ids=lambda p: p.name,
)
def test_the_examples_run_and_print_what_is_shown(page, tmp_path, request):
    examples, outputs = zip(*EXAMPLE.findall(page.read_text("utf-8")), strict=True)
    source = "\n".join(examples)
    if ADDRESS in source:
        source = source.replace(ADDRESS, request.getfixturevalue("cluster").scheduler_address)
    printed, errors = run_script(tmp_path, source)
    assert "Traceback" not in errors
    for output in filter(None, outputs):
        assert output in printed


def test_the_readme_shows_an_output():
    assert "estimate" in EXAMPLE.findall(PAGES[0].read_text("utf-8"))[0][1]


def test_the_reference_has_every_public_name_and_argument():
    in_code = " ".join(re.findall(r"`(.+?)`", (DOCS / "reference.md").read_text("utf-8")))
    names = {name.rpartition(".")[2] for name in PUBLIC | MEMBERS}
    for name, function in FUNCTIONS.items():
        if name != "dcv.read_table" and "dcv.doctor" not in name and "shortcuts" not in name:
            names |= set(inspect.signature(function).parameters) - {"self"}
    assert names - set(re.findall(r"\w+", in_code)) == set()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_docstring_describes_every_argument(name):
    function = FUNCTIONS[name]
    entries = re.findall(r"^([\w*, ]+?)(?: : .*)?\n    \S", inspect.getdoc(function), re.M)
    described = set(re.findall(r"\w+", " ".join(entries)))
    assert set(inspect.signature(function).parameters) - {"self"} <= described


def test_the_site_builds_strictly_with_every_public_name(tmp_path):
    pytest.importorskip("sphinx")
    command = [sys.executable, "-m", "sphinx", "-W", "-q", DOCS, tmp_path]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    anchors = set(re.findall(r'id="([\w.]+)"', (tmp_path / "api.html").read_text("utf-8")))
    assert {*PUBLIC, *(f"dcv.Results.{name}" for name in MEMBERS)} <= anchors
