"""Checks that workers have the caller's libraries, on which the numbers depend.

The functions made here are pickled by value, so that they can report a worker without dcv.
"""

from collections.abc import Callable
from typing import Any

from dcv.core.software import module_versions

# How many leading parts of each version must agree.
_PARTS = dict.fromkeys(("dcv", "sklearn", "xgboost", "lightgbm"), 3)
_PARTS |= dict.fromkeys(("python", "numpy", "scipy", "pandas"), 2)


def versions_to_match() -> dict[str, list[str]]:
    here = module_versions()
    return {name: here[name].split(".")[: _PARTS[name]] for name in here if name in _PARTS}


def make_comparison() -> Callable[[], dict[str, str]]:
    """Give a function that says, by library, how a worker differs from this process."""
    wanted = versions_to_match()

    def differences() -> dict[str, str]:
        import importlib.util
        import platform

        found = {}
        for name, parts in wanted.items():
            if name == "python":
                version = platform.python_version()
            elif importlib.util.find_spec(name) is not None:
                version = importlib.import_module(name).__version__
            elif name in ("xgboost", "lightgbm"):  # the caller may have them for other work
                continue
            else:
                version = "none"
            if (theirs := version.split(".")[: len(parts)]) != parts:
                found[name] = f"has {name} {'.'.join(theirs)}, and the caller {'.'.join(parts)}"
        return found

    return differences


def make_check() -> Callable[[], None]:
    """Give a function that raises if a worker differs from this process."""
    differences = make_comparison()

    def check() -> None:
        if found := differences():
            raise ImportError(
                f"it {'; it '.join(found.values())}. "
                "Install the same version on both, since the numbers depend on it"
            )

    return check


def make_opener(checks_versions: bool) -> Callable[[Any], Any]:
    """Give the function that turns frames into a payload on a worker."""
    check = make_check() if checks_versions else dict

    def open_payload(frames: Any) -> Any:
        try:
            # First, so that threads queue for this one module. If they came at scikit-learn from
            # different sides, one would be handed a module that is only half imported.
            from dcv.scheduler.dask.task import opened
        finally:
            check()
        return opened(frames)

    return open_payload
