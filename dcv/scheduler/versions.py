"""Workers must have the caller's libraries, or the numbers would depend on where a trial ran."""

import sys
from collections.abc import Callable
from typing import Any

# How many leading parts of each version must agree.
_DIGITS = {"dcv": 3, "sklearn": 3, "xgboost": 3, "lightgbm": 3, "numpy": 2, "scipy": 2, "pandas": 2}
_ALWAYS_NEEDED = ("python", "dcv", "sklearn", "numpy", "scipy", "pandas")


def versions_here() -> dict[str, list[str]]:
    found = {"python": [str(part) for part in sys.version_info[:2]]}
    for name, digits in _DIGITS.items():
        if version := getattr(sys.modules.get(name), "__version__", None):
            found[name] = version.split(".")[:digits]
    return found


def make_opener() -> Callable[..., Any]:
    """A function that Dask pickles by value, so that it can report a worker without dcv."""
    wanted, needed = versions_here(), _ALWAYS_NEEDED

    def open_parcel(is_job: bool, source: Any, surroundings: Any) -> Any:
        import importlib
        import importlib.util
        import pickle
        import sys

        for name, version in wanted.items() if is_job else ():
            if name == "python":
                found = [str(part) for part in sys.version_info[:2]]
            elif importlib.util.find_spec(name) is None:
                found = ["none"] if name in needed else version
            else:
                found = importlib.import_module(name).__version__.split(".")[: len(version)]
            if found != version:
                raise ImportError(
                    f"it has {name} {'.'.join(found)}, and the caller {'.'.join(version)}. "
                    "Install the same version on both, since the numbers depend on it"
                )
        from dcv.scheduler.parcel import Parcel
        from dcv.scheduler.task import JobParcel

        return (JobParcel if is_job else Parcel)(source, pickle.loads(surroundings))

    return open_parcel
