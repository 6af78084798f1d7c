import pytest
import sklearn
from sklearn.linear_model import Ridge
from sklearn.metrics import check_scoring, f1_score, make_scorer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from dcv.core import sklearn_private as private


def test_scorers_come_apart():
    scorer = make_scorer(f1_score, greater_is_better=False, pos_label="a")
    expected = private.ScorerParts(f1_score, -1, {"pos_label": "a"}, ("predict",), "a")
    assert private.scorer_parts(scorer) == expected
    assert private.takes_sample_weight(scorer) and not private.takes_sample_weight(lambda m, X: 0)
    assert private.calls_own_score(check_scoring(Ridge()))
    assert list(private.named_scorers(check_scoring(Ridge(), ["r2"]))) == ["r2"]


def test_estimators_tell_their_constraints_and_settings():
    assert private.are_valid_params(Ridge, {"alpha": 1})
    assert not private.are_valid_params(Ridge, {"alpha": -1})
    assert private.cloned_settings(StandardScaler().set_output(transform="pandas"))


def test_callbacks_and_their_sockets_are_found():
    monitor = pytest.importorskip("sklearn.callback").ScoringMonitor(scoring="r2")
    assert private.callbacks_of(StandardScaler().set_callbacks(monitor)) == [monitor]
    assert len(private.callback_sockets(monitor)) == 1
    assert private.callback_sockets(sklearn.callback.ProgressBar()) == []


def test_fitted_models_tell_what_they_chose():
    X, y = [[0], [1], [3], [4]], [0, 0, 1, 1]
    assert private.search_method(KNeighborsClassifier(1).fit(X, y)) == "kd_tree"
    machine = SVC().fit(X, y)
    assert private.kernel_gamma(machine) == pytest.approx(0.4)
    private.set_kernel_gamma(machine, 0.0)
    assert len(set(machine.decision_function(X))) == 1
