from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier, ExtraTreeRegressor

from tests.parity import classification_data
from tests.shortcuts.ensemble_cases import assert_like_separate_fits, sizes, some_of, tables

NAME = "AdaBoost rounds"
PRUNED = DecisionTreeClassifier(max_features=2, class_weight="balanced", ccp_alpha=0.03)
CLASSIFIERS = some_of(estimator=[ExtraTreeClassifier(max_depth=2), GaussianNB(), PRUNED])
REGRESSORS = some_of(estimator=[ExtraTreeRegressor(max_depth=1), Ridge()], loss=["square"])


@given(st.booleans(), st.sampled_from([0.1, 1, 4]), sizes, st.data())
def test_adaboost_answers_bit_for_bit(classify, rate, sizes, data):
    kind = AdaBoostClassifier if classify else AdaBoostRegressor
    settings = data.draw(CLASSIFIERS if classify else REGRESSORS)
    model = kind(learning_rate=rate, random_state=2, **settings)
    assert_like_separate_fits(NAME, model, {"n_estimators": sizes}, *data.draw(tables(classify)))


def test_a_run_that_ends_early_answers_larger_sizes():
    X, y = classification_data()
    model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=4), random_state=0)
    assert 1 < len(model.fit(X[20:], y[20:]).estimators_) < 20
    assert_like_separate_fits(NAME, model, {"n_estimators": [1, 20, 40]}, X, y)


def test_a_learner_that_is_not_valid_fails_as_it_does_alone():
    model = AdaBoostClassifier(DecisionTreeClassifier(min_samples_leaf=0), random_state=0)
    outcomes = assert_like_separate_fits(
        NAME, model, {"n_estimators": [2, 3]}, *classification_data()
    )
    assert all("min_samples_leaf" in failure.message for failure in outcomes.failures)
