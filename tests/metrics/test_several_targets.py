import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from sklearn.linear_model import Ridge
from sklearn.metrics import get_scorer
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests.metrics.cases import Case, generators, pick, spoil
from tests.metrics.test_regression import WEIGHTED_NAMES
from tests.parity import regression_data, same_search


def table_case(rng, y, awkward):
    case = Case(rng, y, pick(rng, 1, 3, 40) if awkward else 40, awkward)
    is_flat = y.shape[1] == 1 and rng.random() < 0.5
    case.responses["predict"] = rng.random(case.shape + (() if is_flat else y.shape[1:]))
    return case


@given(generators)
def test_awkward_tables_give_the_scorers_value_or_nan(rng):
    y = rng.normal(2, 2, (30, pick(rng, 1, 2, 5))).astype(pick(rng, float, np.float32, int))
    y[:, 0] *= pick(rng, 0, 1, 1)
    case = table_case(rng, y, awkward=True)
    spoil(rng, case.responses["predict"], np.nan, np.inf, -1)
    for name in [*WEIGHTED_NAMES, "neg_max_error", "accuracy", "f1_macro"]:
        case.check(get_scorer(name), rng)


@pytest.mark.parametrize("seed", range(6))
def test_ordinary_tables_are_answered(seed):
    rng = np.random.default_rng(seed)
    case = table_case(rng, rng.random((500, 1 + seed % 3)), awkward=False)
    for name in WEIGHTED_NAMES:
        assert not np.isnan(case.check(get_scorer(name), rng)).any(), name


def test_searches_on_tables_of_amounts_and_of_labels():
    X, y = regression_data()
    amounts = pd.DataFrame({"a": y, "b": np.float32(y**2)})
    same_search(Ridge(), {"alpha": [1, 9]}, X, amounts, scoring=WEIGHTED_NAMES[:3])
    same_search(Ridge(), {"alpha": [1, 9]}, X, amounts[["a"]])
    same_search(DecisionTreeRegressor(random_state=0), {}, X, amounts)
    same_search(
        DecisionTreeClassifier(random_state=0),
        {},
        X,
        np.c_[y > 2, (y > 1) + 1 * (y > 3)],
        scoring="r2",
    )
