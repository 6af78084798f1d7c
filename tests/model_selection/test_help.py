import doctest
import inspect
import subprocess
import sys

import pytest
import sklearn.model_selection as sk

import dcv
import dcv.model_selection as dm

OURS = [name for name in dm.__all__ if getattr(dm, name).__module__.startswith("dcv")]
METHODS = ["summary", "compare", "best_estimate", "select", "final_test", "plot", "report", "save"]
STUDIES = [
    "evaluate",
    "search",
    "bootstrap",
    "bootstrap_predictions",
    "bootstrap_statistic",
    "load",
]


def undocumented(function, text):
    names = inspect.signature(function).parameters.keys() - {"self"}
    return {name for name in names if f"{name} :" not in text}


@pytest.mark.parametrize("name", OURS)
def test_a_drop_in_has_scikit_learns_help_without_its_examples(name):
    ours = getattr(dm, name)
    methods = [getattr(ours, each) for each in ("fit", "from_estimator") if hasattr(ours, each)]
    for thing in (ours, *methods):
        assert "dcv" in thing.__doc__.partition("Parameters\n---")[0]
        assert not undocumented(thing, thing.__doc__)
        examples = doctest.DocTestParser().get_examples(thing.__doc__)
        assert not any(sk.__name__ in example.source for example in examples)


@pytest.mark.parametrize(
    "call", [*(getattr(dcv, n) for n in STUDIES), *(getattr(dcv.Results, n) for n in METHODS)]
)
def test_a_public_call_documents_every_argument_and_its_answer(call):
    assert not undocumented(call, call.__doc__)
    assert ("Returns\n" in call.__doc__) == (call.__annotations__["return"] is not None)


def test_the_drop_ins_can_be_imported_without_docstrings():
    check = "import dcv.model_selection as dm; print(dm.GridSearchCV.fit.__doc__)"
    printed = subprocess.check_output([sys.executable, "-OO", "-c", check], text=True)
    assert printed.strip() == "None"
