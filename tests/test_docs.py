"""The examples in the manual run, and its links lead somewhere."""

import re

import pytest

from tests.processes import ROOT, run_script

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path):
    _, errors = run_script(tmp_path, "\n".join(BLOCK.findall(page.read_text())))
    assert "Traceback" not in errors


def test_every_link_has_its_file():
    links = [
        (page, link) for page in PAGES for link in re.findall(r"]\(([^)#:]+)[)#]", page.read_text())
    ]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []
