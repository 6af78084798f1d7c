"""Sphinx's settings. `sphinx-build -W docs site` builds the manual, and needs no network."""

from typing import Any

import dcv

project = "dcv"
release = dcv.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give the types in words
napoleon_use_ivar = True
napoleon_use_rtype = False
smartquotes_action = "D"  # dashes only, so that quoted values stay fit to paste
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"dcv {release}"
html_show_copyright = False


def setup(app: Any) -> None:
    app.connect("missing-reference", _as_plain_text)


def _as_plain_text(app: Any, environment: Any, link: Any, text: Any) -> Any:
    # The drop-ins carry scikit-learn's docstrings, which link into scikit-learn's own manual.
    return text if link.get("refdoc") == "api-drop-ins" else None
