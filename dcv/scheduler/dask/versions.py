"""Workers must have the caller's libraries, or the numbers would depend on where a trial ran.

The functions made here are pickled by value, so that they can report a worker without dcv.
"""

import sys
from collections.abc import Callable, Mapping
from typing import Any

# How many leading parts of each version must agree.
DIGITS = {"dcv": 3, "sklearn": 3, "xgboost": 3, "lightgbm": 3, "numpy": 2, "scipy": 2, "pandas": 2}
_ALWAYS_NEEDED = ("python", "dcv", "sklearn", "numpy", "scipy", "pandas")

Versions = Mapping[str, list[str]]


def versions_here() -> Versions:
    found = {"python": [str(part) for part in sys.version_info[:2]]}
    for name, digits in DIGITS.items():
        if version := getattr(sys.modules.get(name), "__version__", None):
            found[name] = version.split(".")[:digits]
    return found


def make_comparison(wanted: Versions) -> Callable[[str, str | None], str | None]:
    """Given a library and a worker's version of it, says what is wrong, if anything."""
    needed = _ALWAYS_NEEDED

    def compare(name: str, version: str | None) -> str | None:
        found = (version or "none").split(".")[: len(wanted[name])]
        if found == wanted[name] or (version is None and name not in needed):
            return None
        return f"has {name} {'.'.join(found)}, and the caller {'.'.join(wanted[name])}"

    return compare


def make_check(wanted: Versions) -> Callable[[], None]:
    compare = make_comparison(wanted)

    def check() -> None:
        import importlib
        import importlib.util
        import platform

        for name in wanted:
            version = platform.python_version() if name == "python" else None
            if version is None and importlib.util.find_spec(name) is not None:
                version = importlib.import_module(name).__version__
            if difference := compare(name, version):
                raise ImportError(
                    f"it {difference}. "
                    "Install the same version on both, since the numbers depend on it"
                )

    return check


def make_opener() -> Callable[..., Any]:
    check = make_check(versions_here())

    def open_parcel(is_job: bool, frames: Any) -> Any:
        try:
            # First, so that threads queue for this one module. If they came at scikit-learn from
            # different sides, one would be handed a module that is only half imported.
            from dcv.scheduler.dask.task import JobPayload
        finally:
            if is_job:
                check()
        from dcv.scheduler.dask.payload import Payload

        return (JobPayload if is_job else Payload)(frames)

    return open_parcel
