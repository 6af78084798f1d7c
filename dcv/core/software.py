"""The versions of the software that a study's numbers depend on."""

import platform
import sys

_NAMES = {
    "python": "Python",
    "dcv": "dcv",
    "sklearn": "scikit-learn",
    "numpy": "NumPy",
    "scipy": "SciPy",
    "pandas": "pandas",
    "xgboost": "XGBoost",
    "lightgbm": "LightGBM",
    "optuna": "Optuna",
}


def module_versions() -> dict[str, str]:
    """Give the versions of Python and of the libraries that are imported, by module name."""
    found = {name: getattr(sys.modules.get(name), "__version__", None) for name in _NAMES}
    return {"python": platform.python_version()} | {k: v for k, v in found.items() if v}


def software_versions() -> dict[str, str]:
    """Give the same versions under the names that a report shows."""
    return {_NAMES[module]: version for module, version in module_versions().items()}
