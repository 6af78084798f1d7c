import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import is_classifier
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

import dcv
from dcv.core.outcomes import Status
from tests.parity import answered_by, classification_data, regression_data, same_search
from tests.shortcuts.ensemble_cases import assert_like_separate_fits, run, sizes, some_of, tables
from tests.shortcuts.separate_fits import refusals

KINDS = [RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor]
SETTINGS = some_of(
    bootstrap=[True, False],
    ccp_alpha=[0.01],
    max_depth=[1, 4],
    max_features=[1, 0.6, None],
    max_leaf_nodes=[5],
    min_impurity_decrease=[0.01],
    min_samples_leaf=[3, 0.1],
    min_samples_split=[5, 0.2],
    min_weight_fraction_leaf=[0.05],
    warm_start=[True],
)
RARELY = [{}, {}, {}, {"bootstrap": True, "max_samples": 0.61}, {"monotonic_cst": [1, 0, -1, 0]}]
FOR_CLASSES = some_of(criterion=["entropy"], class_weight=[None, "balanced", "balanced_subsample"])
FOR_NUMBERS = some_of(criterion=["absolute_error", "poisson"])


@given(st.sampled_from(KINDS), SETTINGS, st.sampled_from(RARELY), sizes, st.data())
def test_forests_answer_bit_for_bit(kind, settings, rare, sizes, data):
    classify = is_classifier(kind())
    seed = data.draw(st.sampled_from([0, 7, np.random.RandomState(3)]))
    settings |= rare | data.draw(FOR_CLASSES if classify else FOR_NUMBERS)
    model, grid = kind(random_state=seed, **settings), {"n_estimators": sizes}
    assert_like_separate_fits("forest sizes", model, grid, *data.draw(tables(classify)))


@pytest.mark.parametrize("kind", KINDS)
def test_a_single_forest_is_the_same_forest(kind):
    model = kind(12, random_state=0)
    assert_like_separate_fits("forest sizes", model, {}, *classification_data(n_classes=3))


def test_an_unseeded_forest_draws_as_it_would_alone():
    arguments = RandomForestRegressor(), {"n_estimators": [2, 6]}, *regression_data()
    shared = run(*arguments)
    with dcv.options(shortcuts=False):
        alone = run(*arguments)
    assert answered_by(shared, "forest sizes") == 2
    assert shared.drew_random_numbers
    np.testing.assert_array_equal(shared.scores["test", "score"], alone.scores["test", "score"])


def test_a_forest_too_small_for_its_out_of_bag_score_is_fitted_and_warns():
    model = RandomForestRegressor(oob_score=True, random_state=0)
    outcomes = run(model, {"n_estimators": [2, 25, 30]}, *regression_data())
    assert outcomes.shared.ravel().tolist() == [False, True, True]
    assert {row for row, _ in outcomes.warnings} == {0}


def test_held_out_rows_that_predict_rejects_are_not_answered():
    X, y = regression_data()
    X[0, 0] = np.inf
    outcomes = run(RandomForestRegressor(random_state=0), {"n_estimators": [2, 3]}, X, y)
    assert "infinity" in refusals(outcomes)
    assert outcomes.failures


def test_several_targets_to_classify_get_separate_fits():
    X, y = classification_data()
    model, y = RandomForestClassifier(random_state=0), np.column_stack([y, X[:, 1] > 2])
    outcomes = run(model, {"n_estimators": [2, 3]}, X, y)
    assert "several targets" in refusals(outcomes)
    assert (outcomes.status == Status.OK).all()


@pytest.mark.parametrize("y", [np.zeros(60, int), np.arange(60)[:, None] % 2])
def test_one_class_and_a_column_of_labels(y):
    model = RandomForestClassifier(random_state=0)
    same_search(model, {"n_estimators": [2, 5]}, regression_data()[0], y)
