"""Fills the templates of the report and the live page. Every value is escaped."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

_TEMPLATES = Environment(
    loader=PackageLoader("dcv.results.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
# Bokeh defines an object where it first occurs, so keys must not be sorted.
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def render(template: str, **values: Any) -> str:
    """Fill the template of this name."""
    return _TEMPLATES.get_template(template).render(values)
