import importlib.util
import re
import threading

import pandas as pd
import pytest
from scipy.stats import uniform

import dcv
from dcv.core.pacing import Pace
from dcv.model_selection import GridSearchCV, cross_validate
from tests.models import Probe
from tests.parity import regression_data
from tests.processes import ROOT, run_script

X, y = regression_data()
SPACE = {"shift": [0, 1], "act": ["fit", "raise"]}
STUDIES = {
    "grid": lambda: dcv.search(Probe(), SPACE, X, y, scoring=["mae", "r2"], train_score=True),
    "bayes": lambda: dcv.search(
        Probe(), {"shift": uniform(0, 1)}, X, y, strategy="bayes", n_candidates=12, cv=2
    ),
    "nested": lambda: dcv.evaluate(
        {"plain": Probe(), "tuned": GridSearchCV(Probe(), {"shift": [1, 2]}, cv=2)}, X, y
    ),
    "bootstrap": lambda: dcv.bootstrap(
        Probe(), X, y, n_replicates=9, statistic=lambda fit: [fit.mean_, fit.shift]
    ),
    "drop-in": lambda: GridSearchCV(Probe(), {"shift": [1, 2]}).fit(X, y).results_,
}


def in_order(scores):
    return scores.sort_values(["candidate", "split", "metric"], ignore_index=True)


@pytest.mark.parametrize("name", STUDIES)
def test_the_blocks_make_up_the_scores(name, monkeypatch):
    monkeypatch.setattr(Pace, "is_due", True)
    blocks = []
    with dcv.options(on_result=blocks.append):
        results = STUDIES[name]()
    assert len(blocks) > 1 and all(map(len, blocks))
    pd.testing.assert_frame_equal(in_order(pd.concat(blocks)), in_order(results.scores))


def test_rows_from_workers_and_from_the_store_come_on_the_callers_thread(client, tmp_path):
    seen, lock = [], threading.Lock()  # a lock shows that the function is never pickled

    def note(rows):
        with lock:
            seen.extend([threading.current_thread()] * len(rows))

    with dcv.options(on_result=note, store=tmp_path / "run"):
        cross_validate(Probe(), X, y)
        cross_validate(Probe(), X, y)
    assert seen == [threading.current_thread()] * 10


def test_a_tracker_that_fails_is_named_and_costs_no_trial():
    with dcv.options(on_result=lambda rows: 1 / 0), pytest.warns(match="ZeroDivisionError"):
        assert len(dcv.evaluate(Probe(), X, y).scores) == 5
    with pytest.raises(TypeError, match="on_result must be"), dcv.options(on_result="print"):
        pass


def test_mlflow_records_the_manuals_recipe_and_the_drop_ins_as_it_does_sklearns(
    tmp_path, monkeypatch
):
    if importlib.util.find_spec("mlflow") is None:
        pytest.skip("MLflow is not installed")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "mlruns").as_uri())
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "running.md").read_text(), re.S)
    recipe = next(block for block in blocks if "on_result" in block and "mlflow" in block)
    source = f"""
import sklearn.model_selection as sk
from sklearn.datasets import load_diabetes
from sklearn.tree import DecisionTreeRegressor
import dcv, dcv.model_selection as ours

X, y = load_diabetes(return_X_y=True)
model, space = DecisionTreeRegressor(random_state=0), dict(max_depth=[1, 2, 3])
{recipe}
client = mlflow.MlflowClient()
logged = client.get_metric_history(mlflow.last_active_run().info.run_id, "mae")
assert sorted(each.value for each in logged) == sorted(results.scores["score"])

def runs_of(name, call):
    mlflow.set_experiment(name)
    call()
    runs = mlflow.search_runs(output_format="list")
    return sorted(
        (
            "mlflow.parentRunId" in run.data.tags,
            sorted(run.data.params.items()),
            sorted((k, round(v, 9)) for k, v in run.data.metrics.items() if "time" not in k),
        )
        for run in runs
    )

mlflow.sklearn.autolog(log_models=False, log_datasets=False)
for kind, more in [("GridSearchCV", dict(n_jobs=2)), ("RandomizedSearchCV", dict(n_iter=3))]:
    theirs, got = (
        runs_of(kind + m.__name__, lambda: getattr(m, kind)(model, space, cv=2, **more).fit(X, y))
        for m in (sk, ours)
    )
    assert got == theirs, (got, theirs)
    assert [is_child for is_child, _, _ in got] == [False, True, True, True]
    assert "best_cv_score" in dict(got[0][2])
assert not runs_of("function", lambda: ours.cross_val_score(model, X, y))
assert not runs_of("study", lambda: dcv.search(model, space, X, y).summary())
assert len(runs_of("plain", lambda: model.fit(X, y))) == 1
mlflow.sklearn.autolog(disable=True)
assert not runs_of("off", lambda: ours.GridSearchCV(model, space).fit(X, y))
"""
    run_script(tmp_path, source)
