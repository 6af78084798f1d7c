"""Stored trials of the user's own code are checked, since no key sees all that the code reads."""

import importlib
import os
import signal
import sys
import time
import warnings
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import sklearn.model_selection as sk
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Lasso, LogisticRegression, Ridge, SGDRegressor
from sklearn.metrics import log_loss, make_scorer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor

import dcv
from dcv import model_selection as ms
from dcv.core.options import Options
from dcv.core.outcomes import Status
from dcv.store.checkpointer import Checkpointer
from dcv.worker.request import Job
from tests.models import Probe, Step, count, note
from tests.parity import classification_data, regression_data
from tests.processes import run_script

X, y = regression_data()
pytestmark = pytest.mark.filterwarnings("error:The stored trials")


class DiskError(OSError):
    pass


ERRORS = {
    "memory": MemoryError,
    "disk": DiskError,
    "module": ModuleNotFoundError,
    "bug": lambda: ValueError("OSError: out of memory"),
}


def read(path):
    """The number in a file, or the fault that it names."""
    text = Path(path).read_text()
    if text in ERRORS:
        raise ERRORS[text]()
    if text == "hang":
        time.sleep(600)
    if text == "interrupt":
        raise KeyboardInterrupt
    if text in ("SIGSEGV", "SIGKILL"):
        os.kill(os.getpid(), getattr(signal, text))
    return np.random.default_rng().random() if text == "random" else float(text)


class Reader(RegressorMixin, BaseEstimator):
    """Adds the number in a file to its predictions, unless `shift` is under `least`."""

    def __init__(self, path=None, shift=0, log=None, least=-np.inf, when="fit"):
        self.path, self.shift, self.log, self.least, self.when = path, shift, log, least, when

    def _added(self, when):
        return read(self.path) if when == self.when and self.shift >= self.least else 0

    def fit(self, X, y):
        note(self.log, "begin")
        self.level_ = np.mean(y) + self.shift + self._added("fit")
        return self

    def predict(self, X):
        return np.full(len(X), self.level_ + self._added("predict"))


@pytest.fixture
def file(tmp_path):
    (tmp_path / "number").write_text("1")
    return tmp_path / "number"


def saying(verdict):
    return pytest.warns(UserWarning, match=f"The stored trials of .* {verdict}")


def grid(model, *shifts, using=ms):
    search = using.GridSearchCV(model, {"shift": shifts}, refit=False)
    return lambda: search.fit(X, y).cv_results_["mean_test_score"]


def test_stale_trials_are_run_anew_wherever_work_runs(stored, file, anywhere):
    model = Reader(file, log=stored.log)

    def fits():
        return stored.fits(grid(model, 0, 1), n_jobs={"process": 1, "embedded": 2}.get(anywhere))

    assert [fits(), fits()] == [10, 1]
    file.write_text("2")
    with saying("are stale"):
        assert fits() == 2 + 10
    assert dcv.load(stored.folder).work.n_finished == 10
    assert fits() == 1
    assert_allclose(stored.answer, grid(model, 0, 1, using=sk)())


def test_the_fits_of_a_check_are_counted(stored, file):
    def work():
        stored.fits(lambda: dcv.evaluate(Reader(file), X, y))
        return stored.answer.work.n_fits, stored.answer.work.shortcuts["trials"].sum()

    assert [work(), work()] == [(5, 0), (1, 5)]
    file.write_text("1.000001")
    with saying("are stale"):
        assert work() == (2 + 5, 0)


@pytest.mark.parametrize(
    "reader",
    [
        lambda: __import__("rate_plugin").RATE,
        lambda: importlib.import_module("rate_plugin").RATE,
        lambda: eval("__import__('rate_plugin').RATE"),
        lambda: float(os.environ["DCV_TEST_RATE"]),
        lambda: float(sys.argv[-1]),
    ],
)
def test_a_setting_counts_however_it_is_reached(stored, monkeypatch, reader):
    model = make_pipeline(FunctionTransformer(lambda X: X * reader()), Ridge(50))
    monkeypatch.setitem(sys.modules, "rate_plugin", plugin := type(sys)("rate_plugin"))

    def run_with(rate):
        plugin.RATE = rate
        monkeypatch.setenv("DCV_TEST_RATE", str(rate))
        monkeypatch.setattr(sys, "argv", ["script", str(rate)])
        stored.fits(lambda: ms.cross_val_score(model, X, y))

    run_with(1)
    with saying("are stale"):
        run_with(2)
    assert_allclose(stored.answer, sk.cross_val_score(model, X, y))


def test_stale_trials_never_come_back(stored, file):
    model = Reader(file, log=stored.log, least=1)
    stored.fits(grid(model, 0, 1, 2))
    file.write_text("2")
    with saying("are stale"):
        assert stored.fits(grid(model, 1)) == 2 + 5
    assert_frame_equal(
        dcv.load(stored.folder, 0).scores[["candidate", "score"]].astype(str),
        dcv.load(stored.folder).scores[["candidate", "score"]].astype(str),
    )
    # A check of the best candidate, which does not read the file, would let the third through.
    assert stored.fits(grid(model, 0, 2)) == 10
    assert_allclose(stored.answer, grid(model, 0, 2, using=sk)())


def test_an_interrupted_rerun_does_not_load_stale_trials(stored, file):
    def stop_at_once(*warning):
        file.write_text("interrupt")

    stored.fits(grid(Reader(file), 0, 1))
    file.write_text("2")
    with warnings.catch_warnings(), pytest.raises(KeyboardInterrupt):
        warnings.filterwarnings("always", category=UserWarning)
        warnings.showwarning = stop_at_once
        stored.fits(grid(Reader(file), 0, 1))
    assert dcv.load(stored.folder).scores.empty


def test_each_earlier_call_is_checked_until_they_are_known_to_agree(stored, file):
    model = Reader(file, log=stored.log)
    for shift, number in enumerate("122"):
        file.write_text(number)
        assert stored.fits(grid(model, shift)) == 5
    with saying("are stale"):
        assert stored.fits(grid(model, 0, 1, 2)) == 2 + 1 + 1 + 5
    assert stored.fits(grid(model, 0, 1, 2)) == 1
    assert_allclose(stored.answer, grid(model, 0, 1, 2, using=sk)())
    file.write_text("3")
    with saying("are stale"):
        assert stored.fits(grid(model, 2)) == 2 + 5
    assert stored.fits(grid(model, 0, 1)) == 10


def test_only_the_stale_one_of_several_models_runs_anew(stored, file, tmp_path):
    (other := tmp_path / "other").write_text("0")
    models = {"ridge": Ridge(), "same": Reader(other), "changed": Reader(file)}
    stored.fits(lambda: dcv.evaluate(models, X, y))
    file.write_text("2")
    with pytest.warns(UserWarning, match="of changed are stale"):
        stored.fits(lambda: dcv.evaluate(models, X, y))
    assert stored.answer.work.n_fits == 1 + 2 + 5
    assert_allclose(stored.answer.scores["score"], dcv.evaluate(models, X, y).scores["score"])


@pytest.mark.parametrize("values", ["functions", "files", "steps"])
def test_grid_values_that_run_other_code_are_each_checked(stored, file, tmp_path, values):
    (other := tmp_path / "other").write_text("0")
    scaled = make_pipeline(FunctionTransformer(), Ridge(50))
    model, space = {
        "functions": (
            scaled,
            {"functiontransformer__func": [None, lambda X: 9 * X, lambda X: X / read(file)]},
        ),
        "files": (make_pipeline(Reader()), {"reader__path": [str(other), str(file)]}),
        "steps": (scaled, {"ridge": [Ridge(), Reader(file)]}),
    }[values]
    search = ms.GridSearchCV(model, space, refit=False)
    stored.fits(lambda: search.fit(X, y))
    file.write_text("2")
    with saying("are stale"):
        stored.fits(lambda: search.fit(X, y))
    expected = sk.GridSearchCV(model, space).fit(X, y).cv_results_["mean_test_score"]
    assert_allclose(search.cv_results_["mean_test_score"], expected)
    uses = search.results_.work.shortcuts.set_index("shortcut")["trials"]
    assert uses["the store"] == 5 * (len(expected) - 1)


def estimates(results):
    return results.summary()["estimate"]


@pytest.mark.parametrize(
    "call",
    [
        lambda f: ms.cross_val_score(Ridge(), X, y, scoring=lambda model, X, y: read(f)),
        lambda f: ms.cross_val_score(Ridge(), X, y, scoring=make_scorer(lambda a, b: read(f))),
        lambda f: ms.cross_val_predict(Reader(f), X, y),
        lambda f: ms.permutation_test_score(Reader(f), X, y, n_permutations=3)[1],
        lambda f: ms.cross_val_score(ms.GridSearchCV(Reader(f), {"shift": [-2, -1]}), X, y),
        lambda f: ms.learning_curve(
            SGDRegressor(random_state=0),
            X,
            y,
            scoring=lambda model, X, y: read(f) * model.score(X, y),
            exploit_incremental_learning=True,
        )[2],
        lambda f: estimates(dcv.bootstrap(Reader(f), X, y, n_replicates=9)),
        lambda f: estimates(dcv.bootstrap_statistic(lambda v: v.mean() + read(f), y)),
    ],
    ids=["scorer", "metric", "responses", "permuted", "nested", "carried", "oob", "statistic"],
)
def test_every_kind_of_call_resumes_until_it_is_stale(stored, file, call):
    for _ in range(2):
        stored.fits(lambda: call(file))
    file.write_text("2")
    with saying("are stale"):
        stored.fits(lambda: call(file))
    assert_allclose(stored.answer, call(file))


def test_responses_are_compared_where_the_scores_stay_the_same(stored, file):
    def call():
        constant = make_scorer(lambda true, predicted: 0.5)
        return dcv.evaluate(Reader(file), X, y, scoring=constant, predictions=True)

    stored.fits(call)
    file.write_text("2")
    with saying("are stale"):
        stored.fits(call)
    assert_frame_equal(stored.answer.predictions, call().predictions)


def test_a_nested_search_checks_once_inside_and_once_outside(stored):
    inner = ms.GridSearchCV(stored.model, {"shift": [0, 1]}, cv=2)
    assert stored.fits(lambda: ms.cross_val_score(inner, X, y)) == 25
    first = stored.answer
    assert stored.fits(lambda: ms.cross_val_score(inner, X, y)) <= 2
    assert_array_equal(stored.answer, first)


@pytest.mark.parametrize(
    "last, space, exact",
    [
        (Ridge(), {"alpha": [0.1, 1, 10]}, True),
        (KNeighborsClassifier(), {"n_neighbors": [1, 3, 9]}, True),
        (Lasso(), {"alpha": [0.001, 0.01, 0.1]}, False),
        (LogisticRegression(), {"C": [0.01, 0.03, 0.1, 0.3, 1, 3]}, False),
        (DecisionTreeRegressor(), {"max_depth": [2, 4, 6]}, False),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_shortcuts_numbers_pass_the_check(stored, last, space, exact):
    model = make_pipeline(Step(), last)
    space = {f"{model.steps[-1][0]}__{name}": values for name, values in space.items()}

    def shortcuts():
        def call():
            return dcv.search(model, space, *classification_data(), predictions=True, refit=False)

        stored.fits(call, exact=exact)
        return set(stored.answer.work.shortcuts.query("declined_because.isna()")["shortcut"])

    assert shortcuts()
    assert shortcuts() == {"the store"}


def test_a_shortcut_that_needs_many_splits_is_checked_on_many(stored, file):
    loss = make_scorer(lambda y, p: read(file) * log_loss(y, p), response_method="predict_proba")

    def shortcuts():
        call = partial(dcv.bootstrap, LogisticRegression(), *classification_data(), scoring=loss)
        stored.fits(partial(call, n_replicates=40), exact=False)
        return set(stored.answer.work.shortcuts["shortcut"])

    assert [shortcuts(), shortcuts()] == [{"logistic newton"}, {"the store"}]
    file.write_text("1.001")
    with saying("are stale"):
        assert shortcuts() == {"logistic newton"}


def test_a_check_that_runs_out_of_time_leaves_the_trials_in_use(stored, file):
    def call():
        return ms.cross_val_score(Reader(file), X, y)

    stored.fits(call)
    first = stored.answer
    file.write_text("hang")
    with saying("ran out of time"):
        stored.fits(call, n_jobs=2, timeout=0.5)
    assert_array_equal(stored.answer, first)


def test_a_pass_over_partitions_resumes_unless_it_runs_own_code(tmp_path):
    def n_found(function):
        with closing(Checkpointer(Job(X, y), Options(store=tmp_path))) as checkpointer:
            name, table = checkpointer.begin_pass(function, [0, 1])
            found = table.finished.sum()
            table.status[:] = Status.OK
            checkpointer.keep(name, [0], 0, table)
        return found

    assert [n_found(np.sum), n_found(np.sum), n_found(read), n_found(read)] == [0, 2, 0, 0]


def test_library_code_is_not_fitted_again(stored):
    for _ in range(2):
        stored.fits(lambda: dcv.evaluate(DecisionTreeRegressor(), X, y))
    assert stored.answer.work.n_fits == 0


def test_random_code_resumes_and_is_said_to_be_unchecked(stored, file):
    file.write_text("random")
    model = Reader(file, log=stored.log)
    first = [stored.fits(grid(model, shift)) and stored.answer[0] for shift in (0, 1)]
    with saying("could not be checked"):
        assert stored.fits(grid(model, 0, 1)) == 2
    assert_array_equal(stored.answer, first)


@pytest.mark.filterwarnings("ignore:(?s).*(fits failed|non-finite|Scoring failed)")
@pytest.mark.parametrize("when", ["fit", "predict"])
def test_a_failure_stands_until_the_code_is_mended(stored, file, when):
    model = Reader(file, log=stored.log, least=1, when=when)
    file.write_text("bug")
    assert [stored.fits(grid(model, 0, 1, 2)) for _ in range(2)] == [15, 2]
    file.write_text("1")
    with saying("are stale"):
        stored.fits(grid(model, 0, 1, 2))
    assert_allclose(stored.answer, grid(model, 0, 1, 2, using=sk)())


@pytest.mark.parametrize("error", ["memory", "disk", "module"])
@pytest.mark.parametrize("when", ["fit", "predict"])
def test_a_passing_error_is_shown_but_not_resumed(stored, file, error, when):
    def call():
        model = Reader(file, log=stored.log, least=1, when=when)
        return dcv.search(model, {"shift": [0, 1]}, X, y, refit=False)

    file.write_text(error)
    stored.fits(call)
    assert dcv.load(stored.folder).scores["score"].isna().tolist() == [False] * 5 + [True] * 5
    file.write_text("1")
    assert stored.fits(call) == 1 + 5
    assert dcv.load(stored.folder).scores["score"].notna().all()


@pytest.mark.filterwarnings("ignore:(?s).*(non-finite|Scoring failed)")
@pytest.mark.parametrize("error", ["memory", "disk"])
def test_a_passing_error_behind_error_score_is_not_resumed(stored, file, error, anywhere):
    model = Reader(file, log=stored.log, least=1, when="predict")
    search = ms.GridSearchCV(model, {"shift": [0, 1]}, refit=False, error_score=-9)
    n_jobs = {"process": 1, "embedded": 2}.get(anywhere)
    file.write_text(error)
    stored.fits(lambda: search.fit(X, y), n_jobs=n_jobs)
    assert search.cv_results_["mean_test_score"][1] == -9
    file.write_text("-1")
    assert stored.fits(lambda: search.fit(X, y), n_jobs=n_jobs) == 1 + 5
    assert_allclose(*search.cv_results_["mean_test_score"])


def test_a_passing_error_in_the_check_neither_uses_nor_loses_what_is_stored(stored, file):
    def call():
        return dcv.search(Reader(file, log=stored.log), {"shift": [0]}, X, y, refit=False)

    stored.fits(call)
    first = stored.answer.scores["score"]
    file.unlink()
    with saying("kept but not used"), pytest.raises(ValueError, match="Every fit") as caught:
        stored.fits(call)
    assert caught.value.results.scores["score"].isna().all()
    file.write_text("1")
    assert stored.fits(call) == 1
    assert_array_equal(stored.answer.scores["score"], first)


def test_a_crash_is_not_repeated_unless_memory_may_have_run_out(stored, tmp_path):
    for name in ("SIGSEGV", "SIGKILL"):
        (tmp_path / name).write_text(name)
    models = {name: Reader(tmp_path / name) for name in ("SIGSEGV", "SIGKILL")}

    def statuses():
        stored.fits(lambda: dcv.evaluate(models, X, y, cv=2), n_jobs=2, timeout=80)
        return stored.answer.scores["status"].tolist()

    assert statuses() == ["crashed"] * 4
    for name in models:
        (tmp_path / name).write_text("1")
    assert statuses() == ["crashed", "crashed", "ok", "ok"]


def test_caches_and_counters_resume_in_this_process_and_the_next(tmp_path):
    source = """
        import dcv
        from tests.models import Probe
        from tests.parity import regression_data
        CACHE, N_FITS = {}, 0
        class Mine(Probe):
            seen = []
            def fit(self, X, y):
                global N_FITS
                N_FITS += 1
                Mine.seen.append(CACHE.setdefault(y.tobytes(), Mine))
                return super().fit(X, y)
        with dcv.options(store="run", n_jobs=1):
            for shift in (0, 1, 0):
                print(dcv.evaluate(Mine(shift), *regression_data()).work.n_fits)
    """
    assert run_script(tmp_path, source) == ("5\n5\n1\n", "")
    assert run_script(tmp_path, source) == ("1\n1\n1\n", "")


def test_a_scorer_that_keeps_notes_resumes(stored):
    class Noting:
        def __call__(self, model, X, y):
            vars(self).setdefault("sizes", []).append(len(y))
            return model.score(X, y)

    scorer = Noting()
    for _ in range(3):
        stored.fits(lambda: ms.cross_val_score(Probe(log=stored.log), X, y, scoring=scorer))
    assert count(stored.log, "begin") == 5 + 1 + 1
