"""The versions of the software that a study's numbers depend on."""

import platform
import sys

_LIBRARIES = {
    "dcv": "dcv",
    "sklearn": "scikit-learn",
    "numpy": "NumPy",
    "scipy": "SciPy",
    "pandas": "pandas",
    "xgboost": "XGBoost",
    "lightgbm": "LightGBM",
    "optuna": "Optuna",
}


def software_versions() -> dict[str, str]:
    """Of those that are imported."""
    found = {
        name: getattr(sys.modules.get(module), "__version__", None)
        for module, name in _LIBRARIES.items()
    }
    return {"Python": platform.python_version()} | {k: v for k, v in found.items() if v}
