"""Under `exact=None`, equivalent shortcuts serve only where nobody could tell."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Lasso, LogisticRegression

import dcv
from dcv.model_selection import GridSearchCV
from dcv.splits import Bootstrap
from tests.parity import classification_data, regression_data

DEPTHS = {"max_depth": [2, 4, 6]}
UNSEEDED_DROP_IN = """
import numpy as np
from sklearn.tree import ExtraTreeRegressor
from dcv.model_selection import GridSearchCV
X = np.random.default_rng(0).normal(size=(40, 3))
for _ in range(2):
    search = GridSearchCV(ExtraTreeRegressor(), {"max_depth": [2, 3, 4]}, n_jobs=1).fit(X, X[:, 0])
    print("tree shapes" in set(search.results_.work.shortcuts["shortcut"]))
    np.random.seed(0)
"""


def used(results):
    table = results.work.shortcuts
    return set(table["shortcut"][table["declined_because"].isna()])


@pytest.mark.parametrize(
    "seed, exact, is_cut",
    [(None, None, True), (0, None, False), (None, True, False), (0, False, True)],
)
def test_a_study_cuts_the_trees_of_a_forest_that_has_no_seed(seed, exact, is_cut):
    with dcv.options(exact=exact):
        results = dcv.search(
            RandomForestRegressor(3, random_state=seed), DEPTHS, *regression_data()
        )
    assert ("tree shapes" in used(results)) == is_cut


def test_a_drop_in_cuts_until_the_global_generator_is_seeded():
    done = subprocess.run([sys.executable, "-c", UNSEEDED_DROP_IN], capture_output=True, text=True)
    assert done.stdout.split() == ["True", "False"], done.stderr


def test_a_model_that_draws_nothing_keeps_its_digits():
    X, y = regression_data()
    assert not used(dcv.search(Lasso(), {"alpha": np.logspace(-3, 0, 12)}, np.float32(X), y))


def test_a_bootstrap_study_admits_them_and_a_drop_in_on_resamples_does_not():
    X, y = classification_data(200)
    assert "logistic newton" in used(dcv.bootstrap(LogisticRegression(), X, y, n_replicates=20))
    search = GridSearchCV(LogisticRegression(), {"C": [1]}, cv=Bootstrap(20)).fit(X, y)
    assert not used(search.results_)


def test_cut_trees_repeat_resume_and_are_not_taken_for_seeded_ones(tmp_path):
    def scores(seed):
        model = RandomForestRegressor(3, max_features=1, random_state=seed)
        return dcv.search(model, DEPTHS, *regression_data(), refit=False).scores["score"].tolist()

    cut, grown = scores(None), scores(0)
    with dcv.options(store=tmp_path):
        assert [scores(None), scores(0), scores(None)] == [cut, grown, cut]
    assert cut != grown


def test_a_search_that_time_may_cut_short_grows_its_trees():
    results = dcv.search(RandomForestRegressor(3), DEPTHS, *regression_data(), time_budget="1h")
    assert "tree shapes" not in used(results)
