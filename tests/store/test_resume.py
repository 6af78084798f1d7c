import signal
import time
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.stats import uniform
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

import dcv
from dcv import model_selection as ms
from tests.models import Probe, count, read_log
from tests.parity import classification_data, regression_data
from tests.processes import run_script, start_script, wait_until

X, y = regression_data()
CHECK = 1  # `Probe` is a user's own code, so one stored trial is fitted again


def scores(results):
    return results.scores.drop(columns=["fit_time", "fit_is_shared"])


@pytest.mark.parametrize("strategy", ["grid", "race", "halving", "bayes"])
def test_half_a_journal_resumes_to_the_numbers_of_a_whole_run(stored, strategy):
    space = {"shift": uniform(-3, 6)} if strategy == "bayes" else {"shift": np.linspace(-3, 3, 9)}

    def call():
        return dcv.search(stored.model, space, X, y, strategy=strategy, cv=10, refit=False)

    n_fits, whole = stored.fits(call), stored.answer
    journal = stored.folder / "journal.jsonl"
    lines = journal.read_bytes().splitlines(keepends=True)
    trials = [number for number, line in enumerate(lines) if b'["trials"' in line]
    cut = trials[len(trials) // 2]
    journal.write_bytes(b"".join(lines[:cut]) + lines[cut][:40])
    n_kept = len(dcv.load(stored.folder).scores)
    assert 0 < n_kept < n_fits
    assert stored.fits(call) == n_fits - n_kept + CHECK
    assert_frame_equal(scores(stored.answer), scores(whole), check_exact=True)
    assert stored.fits(call) == CHECK
    assert_frame_equal(dcv.load(stored.folder).summary(), whole.summary())


def test_a_larger_grid_and_more_replicates_reuse_what_is_there(stored):
    def grid(*shifts):
        return lambda: ms.GridSearchCV(stored.model, {"shift": shifts}, refit=False).fit(X, y)

    assert stored.fits(grid(0, 1)) == 10
    assert stored.fits(grid(2, 1, 0)) == 5 + CHECK
    assert_array_equal(stored.answer.cv_results_["rank_test_score"], [3, 2, 1])
    assert stored.fits(lambda: dcv.bootstrap(stored.model, X, y, n_replicates=20)) == 20
    assert stored.fits(lambda: dcv.bootstrap(stored.model, X, y, n_replicates=30)) == 10 + CHECK
    assert_frame_equal(scores(stored.answer), scores(dcv.bootstrap(Probe(), X, y, n_replicates=30)))


def test_new_members_of_a_family_still_take_their_shortcut(stored):
    for alphas in ([1, 2], [1, 2, 3, 4, 5]):
        stored.fits(lambda: dcv.search(Ridge(), {"alpha": alphas}, X, y, refit=False))  # noqa: B023
    uses = stored.answer.work.shortcuts.set_index("shortcut")["trials"]
    assert uses.to_dict() == {"linear moments": 15, "the store": 10}


def nudged(array):
    array = array.copy()
    array.flat[7] += 1e-9
    return array


@pytest.mark.parametrize(
    "change",
    [
        {"X": nudged(X)},
        {"X": pd.DataFrame(X)},
        {"y": nudged(y)},
        {"shift": 1.0},
        {"cv": ms.KFold(5, shuffle=True, random_state=0)},
        {"scoring": "neg_mean_absolute_error"},
        {"scoring": lambda model, X, y: 1.0},
    ],
    ids=lambda change: next(iter(change)),
)
def test_any_change_means_new_fits(stored, change):
    def call(X=X, y=y, shift=1, **settings):
        return ms.cross_val_score(Probe(shift, log=stored.log), X, y, **settings)

    assert [stored.fits(call), stored.fits(call)] == [5, CHECK]
    assert stored.fits(lambda: call(**change)) == 5


def test_what_the_users_model_has_already_learnt_is_no_change(stored):
    assert stored.fits(lambda: ms.cross_val_score(stored.model, X, y)) == 5
    stored.model.fit(X, y)
    assert stored.fits(lambda: ms.cross_val_score(stored.model, X, y)) == CHECK


def test_a_scorer_that_fills_a_cache_resumes_until_someone_else_changes_it(stored):
    scales = {}

    def scorer(model, X, y):
        return -np.abs(model.predict(X) - y).mean() / scales.setdefault(y.tobytes(), y.std())

    def call():
        return ms.cross_val_score(stored.model, X, y, scoring=scorer)

    assert stored.fits(call) == 5
    first = stored.answer
    assert [stored.fits(call), stored.fits(call)] == [CHECK, CHECK]
    assert_array_equal(stored.answer, first)
    scales.update({key: 2 * scale for key, scale in scales.items()})
    assert stored.fits(call) == 5
    assert_array_equal(stored.answer, first / 2)


def test_another_library_version_means_new_fits(stored, monkeypatch):
    assert stored.fits(lambda: dcv.evaluate(stored.model, X, y)) == 5
    monkeypatch.setattr("scipy.__version__", "0.9")
    assert stored.fits(lambda: dcv.evaluate(stored.model, X, y)) == 5


def test_edited_code_means_new_fits_and_an_edited_grid_does_not(tmp_path):
    source = """
        import dcv
        from tests.models import Probe
        from tests.parity import regression_data
        import far
        SCALE = {scale}
        WORDS = frozenset("many words in some order".split())
        def helper(value):
            return far.move(value) * SCALE {sign} len(WORDS)
        class Mine(Probe):
            def predict(self, X):
                return helper(super().predict(X))
        with dcv.options(store="run", n_jobs=1):
            found = dcv.search(Mine(), dict(shift={grid}), *regression_data(), refit=False)
        print(found.work.n_fits)
    """

    def fits(far="1", **changes):
        (tmp_path / "far.py").write_text(f"def move(value): return value + {far}")
        filled = source.format(**{"scale": 2, "sign": "+", "grid": [0], **changes})
        return int(run_script(tmp_path, filled)[0])

    assert [fits(), fits(grid=[0, 1])] == [5, 5 + CHECK]
    assert [fits(scale=3), fits(sign="-"), fits(far="1000")] == [5, 5, 5]


def test_drop_ins_resume_with_their_warnings_and_failures(stored):
    def call():
        search = ms.GridSearchCV(LogisticRegression(max_iter=1), {"C": [1, -1]}, refit=False)
        with pytest.warns() as caught:
            search.fit(*classification_data())
        return search, Counter(each.category for each in caught)

    stored.fits(call)
    first, warned = stored.answer
    stored.fits(call)
    again, warned_again = stored.answer
    assert again.results_.work.n_fits == 0
    assert warned_again == warned and (warned[ConvergenceWarning], warned[FitFailedWarning]) == (
        5,
        1,
    )
    assert_array_equal(again.cv_results_["mean_test_score"], first.cv_results_["mean_test_score"])
    assert_frame_equal(dcv.load(stored.folder).summary(), first.results_.summary())


def test_every_drop_in_resumes(stored):
    for call in (
        lambda: ms.cross_val_predict(stored.model, X, y),
        lambda: ms.learning_curve(stored.model, X, y)[2],
        lambda: ms.permutation_test_score(stored.model, X, y, n_permutations=3)[1],
        lambda: ms.validation_curve(stored.model, X, y, param_name="shift", param_range=[4, 5]),
    ):
        assert stored.fits(call) > CHECK
        first = stored.answer
        assert stored.fits(call) == CHECK
        assert_array_equal(stored.answer, first)


def test_an_unseeded_script_resumes_and_another_seed_does_not(tmp_path, stored):
    source = """
        import dcv
        from dcv.model_selection import *
        from scipy.stats import uniform
        from tests.models import Probe
        from tests.parity import regression_data
        search = RandomizedSearchCV(
            Probe(act="draw"), dict(shift=uniform()), cv=KFold(shuffle=True), refit=False
        )
        with dcv.options(store="unseeded"):
            print(search.fit(*regression_data()).best_score_, search.results_.work.n_fits)
    """
    first, again = (run_script(tmp_path, source)[0].split() for _ in range(2))
    assert (first[1], again) == ("50", [first[0], str(CHECK)])

    def forest_scores(seed):
        np.random.seed(seed)
        stored.fits(lambda: ms.cross_val_score(RandomForestRegressor(3), X, y))
        return stored.answer.tolist()

    assert forest_scores(1) != forest_scores(2) and forest_scores(1) == forest_scores(1)


def test_a_timeout_stands_until_more_time_is_given(stored):
    def call():
        return dcv.evaluate(Probe(seconds=1.2, log=stored.log), X, y, cv=2)

    assert [stored.fits(call, timeout=0.7, n_jobs=2), stored.fits(call, timeout=0.7)] == [2, 0]
    assert set(stored.answer.scores["status"]) == {"timeout"}
    assert stored.fits(call) == 2
    assert set(dcv.load(stored.folder).scores["status"]) == {"ok"}


SLOW_STUDY = """
    import sys, time, dcv
    from tests.models import Probe
    from tests.parity import regression_data

    def study(model):
        return dcv.search(model, dict(shift=range(8)), *regression_data(), refit=False)

    model = Probe(seconds=0.1, log="log")
"""


def test_a_killed_caller_repeats_only_what_was_in_flight(tmp_path):
    source = f"""{SLOW_STUDY}
    with dcv.options(store="run", n_jobs=2):
        print(study(model).scores["score"].tolist())
    """
    caller = start_script(tmp_path, source)
    wait_until(lambda: count(tmp_path / "log", "end") >= 24)
    assert 0 < len(dcv.load(tmp_path / "run").scores) < 40
    with pytest.raises(dcv.StoreError, match="Another study"), dcv.options(store=tmp_path / "run"):
        dcv.evaluate(Ridge(), X, y)
    caller.kill()
    caller.communicate()
    n_kept, n_ended = len(dcv.load(tmp_path / "run").scores), count(tmp_path / "log", "end")
    output, _ = run_script(tmp_path, source)
    assert count(tmp_path / "log", "end") - n_ended == 40 - n_kept + CHECK
    assert n_ended - n_kept <= 20  # a second's work for two workers
    clean = dcv.search(Probe(), {"shift": range(8)}, X, y, refit=False)
    assert output.strip() == str(clean.scores["score"].tolist())


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_interrupt_keeps_what_finished_and_the_next_call_works(tmp_path, n_jobs):
    source = f"""{SLOW_STUDY}
    import shutil
    with dcv.options(n_jobs={n_jobs}):
        try:
            study(model)
        except KeyboardInterrupt as stop:
            n_kept = len(stop.results.scores)
            assert len(dcv.load(stop.store).scores) == n_kept > 0
            assert stop.store in stop.__notes__[0]
            print("stopped", flush=True)
            time.sleep(1)
            print("waited", flush=True)
            with dcv.options(store=stop.store):
                print(study(model).work.n_fits + n_kept)
            shutil.rmtree(stop.store)
    """
    caller = start_script(tmp_path, source)
    wait_until(lambda: count(tmp_path / "log", "end") >= 14)
    caller.send_signal(signal.SIGINT)
    assert caller.stdout.readline() == "stopped\n", caller.communicate()
    time.sleep(0.2)
    events = read_log(tmp_path / "log")
    time.sleep(0.2)
    assert len(read_log(tmp_path / "log")) == len(events)
    assert caller.communicate() == (f"waited\n{40 + CHECK}\n", "")


def test_an_interrupt_that_a_model_swallows_still_stops_the_study(stored):
    with pytest.raises(KeyboardInterrupt):
        stored.fits(lambda: dcv.evaluate(Probe(act="swallow_interrupt"), X, y))
    assert dcv.load(stored.folder).scores.empty


def test_unseeded_calls_in_a_loop_differ_and_resume_one_by_one(tmp_path):
    source = """
        import dcv
        from dcv.model_selection import *
        from tests.models import Probe
        from tests.parity import regression_data
        with dcv.options(store="run"):
            for _ in range(2):
                print(cross_val_score(Probe(log="log"), *regression_data(), cv=KFold(shuffle=True)))
    """
    first, again = (run_script(tmp_path, source)[0].splitlines() for _ in range(2))
    assert first == again and first[0] != first[1]
    assert count(tmp_path / "log", "begin") == 2 * (5 + CHECK)


def test_a_search_inside_a_refit_does_not_fight_for_the_store(stored):
    model = make_pipeline(ms.GridSearchCV(Ridge(), {"alpha": [1, 2]}))
    stored.fits(lambda: ms.GridSearchCV(model, {"gridsearchcv__cv": [2, 3]}).fit(X, y))
    assert stored.answer.best_estimator_[-1].best_params_ == {"alpha": 1}
