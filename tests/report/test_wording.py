import re
from dataclasses import replace

import pytest
from sklearn.linear_model import Ridge

import dcv
from dcv.findings.finding import ADVICE
from dcv.results.wording import advice_for
from tests.report.cases import X, scaled, study, y


def from_command_line(results):
    record = replace(results._record, remarks=("a.csv has 442 rows.",))
    return dcv.Results(record, results._outcomes)


@pytest.mark.parametrize("code", ADVICE)
def test_no_advice_on_the_command_line_names_python(code):
    text = advice_for(from_command_line(study("models"))._record, ADVICE[code])
    assert not re.search(r"dcv\.|\w=|\w\(\)|\bcv\b|(pass|as) (groups|time)", text)


def test_advice_names_flags_only_for_the_command_line(words):
    assert "use repeats=5" in words(study("curve"))
    assert "use --repeats 5" in words(from_command_line(study("curve")))


def test_a_finding_names_a_parameter_as_the_candidates_do(words):
    results = dcv.search(scaled(Ridge()), {"model__alpha": [1e3, 1e4, 1e5]}, X, y)
    assert "improving where alpha=1000" in words(results)
