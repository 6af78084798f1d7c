"""Takes the sender's folders out of the tracebacks and messages that a report quotes."""

import re

_ROOT = r"(?:[A-Za-z]:[\\/]|\\\\|(?:file://|~)?/)"
# A path in quotes may hold spaces; a bare one ends at the first.
_PATH = re.compile(
    rf"""(?<=("|')){_ROOT}(?:(?!\1).)+[\\/](?:(?!\1).)+(?=\1)"""
    rf"""|(?<![^\s(\[=,"']){_ROOT}[^\s\\/]+[\\/]\S+"""
)
_LIBRARIES = re.compile(r".*(?:site|dist)-packages[\\/]+")


def without_paths(text: str) -> str:
    """Cut each absolute path to its file's name, or to its place in an installed library."""
    return _PATH.sub(lambda found: _shortened(found[0]), text)


def _shortened(path: str) -> str:
    if library := _LIBRARIES.match(path):
        return path[library.end() :]
    return re.split(r"[\\/]", path.rstrip("\\/"))[-1]
