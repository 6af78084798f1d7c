import copy
import pickle
import re
from dataclasses import replace

import numpy as np
import pytest
import sklearn
from sklearn.datasets import make_regression
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

import dcv
from dcv.core.outcomes import Outcomes, Status
from dcv.model_selection import GridSearchCV, LeaveOneOut
from dcv.results.record import MAIN
from dcv.results.report.paths import without_paths
from tests.processes import ROOT
from tests.report.cases import ALPHAS, MARKUP, MODELS, Fussy, X, scaled, study, y


def test_the_answer_comes_first_and_agrees_with_the_tables(words):
    results = study("models")
    text, best = words(results), results.summary().query("candidate == 'ridge'").iloc[0]
    numbers = f"{best['estimate']:.2f} (95% interval {best['low']:.2f} to {best['high']:.2f})"
    assert text.index(f"ridge scores best: its mae is {numbers}.") < text.index("Scores")
    assert "over heavy is more than noise" in text
    gap = results.compare(baseline="dummy").query("a == 'ridge'").iloc[0]
    row = re.search(r"Verdict .* dummy (\S+) (\S+) to (\S+) [<\d. ]+ winner leads", text)
    expected = gap[["difference", "low", "high"]].tolist()
    np.testing.assert_allclose(list(map(float, row.groups())), expected, atol=0.05)


def test_a_search_leads_with_the_score_that_allows_for_the_luck_of_its_winner(words):
    results = study("four")
    text, best = words(results), results.summary().sort_values("rank").iloc[0]
    honest, flattered = f"{results.best_estimate()['estimate']:.2f}", f"{best['estimate']:.2f}"
    assert honest != flattered
    top = f"Parameter search for DecisionTreeRegressor .*? rows Expect mae {honest} "
    assert re.match(top, text) and f"In the search it scored {flattered}" in text
    assert re.search(f"interval allowing for the choice {honest} .* search {flattered} ", text)
    assert "model__" not in text


def test_a_final_test_leads_the_report(words):
    results = study("tested")
    text, tested = words(results), f"{results.final_test()['estimate'].item():.2f}"
    assert f"set aside On 100 test rows, the mae is {tested} " in text
    assert text.index(f"on the test rows {tested} ") < text.index("Scores in the search")


def test_a_search_that_exchanges_the_model_is_not_named_after_the_first(words):
    space = {"model": [Ridge(), MODELS["dummy"]]}
    assert "search for a pipeline" in words(dcv.search(scaled(Ridge()), space, X, y, cv=2))


def test_a_model_that_failed_on_one_split_has_a_reason_and_no_rank(words):
    text = words(study("fussy"))
    assert "ridge has no rank: it failed on 1 of 5 splits (ValueError: cannot read" in text
    assert "looks better, but leaves out" in text
    assert re.search(
        r"dummy \S+ \S+ to \S+ 2 ridge failed on 1 of 5 splits \S+ \S+ to \S+ - ", text
    )


def test_the_last_model_standing_is_not_called_the_best(words):
    text = words(dcv.evaluate({"dummy": MODELS["dummy"], "ridge": Fussy()}, X, y))
    assert "dummy alone has a score on every split" in text and "scores best" not in text


def test_a_failed_candidate_below_the_fold_is_told_of(words):
    results = dcv.search(Ridge(), {"alpha": [-2, -1, *range(1, 12)]}, X, y, cv=2)
    assert "2 candidates lack a score on some split" in words(results)


def test_a_gap_that_is_only_rounding_is_not_written_out(words):
    text = words(dcv.evaluate({"a": Ridge(1), "b": Ridge(1 + 1e-10)}, X, y))
    assert "is all but the same as" in text and not re.search(r"\de-\d", text)


def test_a_metric_with_an_ideal_value_is_judged_by_its_distance_from_that(words):
    space = {"C": [0.01, 1, 100], "fit_intercept": [True, False]}
    results = dcv.search(LogisticRegression(), space, X, y > 140, scoring="calibration_slope")
    text = words(results)
    assert "nearer 1 is better" in text and "higher is better" not in text
    ranks = re.findall(r"fit_intercept=\w+ \S+ \S+ to \S+ (\d) ", text)
    assert ranks == list("123456")


def test_a_score_that_only_all_rows_together_have_is_no_failure(words):
    text = words(dcv.evaluate(MODELS, X[:30], y[:30], cv=LeaveOneOut(), scoring="r2"))
    assert "scores best" in text and not re.search(r"no score|no rank|\bnan\b|small dots", text)


def test_a_bootstrap_that_leads_with_folds_says_so(words):
    rows, targets = make_regression(100, 40, n_informative=40, noise=50, random_state=0)
    results = dcv.bootstrap(LinearRegression(), rows, targets, n_replicates=100, scoring="mse")
    text = words(results)
    assert f"is {results.summary()['estimate'].item():.0f} (" in text
    assert "intervals are from folds" in text and "beside the bootstrap" in text


def test_a_dropped_candidate_is_not_passed_off_as_comparable(words):
    assert "the two estimates cannot be compared" in words(study("race"))
    assert "cannot be compared" not in words(study("curve"))


def test_a_search_score_below_the_final_test_is_not_called_flattered(words):
    def said(seed):
        results = dcv.search(Ridge(), ALPHAS, X, y, test_size=100, cv=2, random_state=seed)
        is_lower = results.summary()["estimate"].max() < results.final_test()["estimate"].item()
        return is_lower, "tends to flatter a score" in words(results)

    assert (said(0), said(5)) == ((False, True), (True, False))


def test_weights_are_mentioned_if_there_are_any(words):
    assert "by its weight" in words(dcv.evaluate(Ridge(), X, y, sample_weight=y))
    assert "weight" not in words(study("models"))


def test_the_senders_folders_are_left_out(words):
    text = words(study("fussy"))
    assert 'File "cases.py", line' in text and "'lookup.csv'" in text
    assert "ada/" not in text and 'File "/' not in text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('File "/home/o\'neil/a b/x.py", line 3', 'File "x.py", line 3'),
        (r'File "C:\Users\Ada L\env\site-packages\sklearn\base.py"', r'File "sklearn\base.py"'),
        (r"No file 'C:\\Users\\ada\\x.csv' or '\\host\ada\y'", "No file 'x.csv' or 'y'"),
        ("see /home/ada/x.log (~/ada/y.txt) now", "see x.log (y.txt) now"),
        ("a / b, 1/2/3, '/' or </b>, https://a.org/b/c", None),
    ],
)
def test_paths_are_cut_and_other_text_is_not(text, expected):
    assert without_paths(text) == (expected or text)


def test_a_winner_chosen_by_another_rule_is_not_called_the_best(words):
    search = GridSearchCV(Ridge(), {"alpha": [0.1, 100]}, refit=lambda _: 1).fit(X, y)
    text = words(search.results_)
    assert "alpha=100 was chosen" in text and "alpha=0.1 scores better by 0.4" in text


def test_a_search_whose_luck_cannot_be_measured_says_so(words):
    results = dcv.search(Ridge(), ALPHAS, X, y, cv=dcv.splits.Holdout(), scoring=Ridge.score)
    assert re.search("the choice flatters its .* Only rows that had no part", words(results))


def test_a_report_tells_of_the_final_test_but_never_runs_it(words):
    results = dcv.search(Ridge(), ALPHAS, X, y, test_size=100, scoring="mae")
    assert "The final test" not in words(results)
    tested = results.final_test("alpha=10")["estimate"].item()
    assert re.search(rf"the mae is {tested:.2f} \(.*?\) for Ridge with alpha=10\.", words(results))
    assert "which was not tested" in words(results)


@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        ("models", ["ridge (Ridge)", "5 splits (shuffled folds)", "Nadeau", "Holm", "seed was 0"]),
        ("grid", ["DecisionTreeRegressor", "random_state=7", "max_depth in {1, 2, None}"]),
        ("bootstrap", ["60 bootstrap resamples", "Corrected estimates", ".632+"]),
        (
            "nested",
            [
                "r2 of GridSearchCV of Ridge is",
                "Tuning was nested",
                "What the search of GridSearchCV chose",
            ],
        ),
        ("failed", ["There is no result", "'alpha' parameter of Ridge"]),
    ],
)
def test_a_report_says_what_was_done(words, name, phrases):
    text = words(study(name))
    assert [phrase for phrase in phrases if phrase not in text] == []
    assert f"scikit-learn {sklearn.__version__}" in text


@pytest.mark.parametrize("name", ["random", "many", "halving", "vector", "holes"])
def test_no_missing_number_shows_as_nan(words, name):
    assert not re.search(r"\bnan\b", words(study(name), level=[0.9, 0.5]))


def test_results_without_their_data_and_models_give_the_same_report(words, tmp_path):
    results = study("time")
    results.save(tmp_path / "run")
    assert words(dcv.load(tmp_path / "run")) == words(results)
    assert words(pickle.loads(pickle.dumps(results))) == words(results)


@pytest.mark.parametrize("name", ["curve", "grid", "race", "bootstrap", "fixed", "holdout"])
@pytest.mark.parametrize("n_done", [0, 1])
def test_an_interrupted_study_has_a_report(words, name, n_done):
    whole = study(name)
    table = copy.deepcopy(whole._outcomes[MAIN])
    table.status.flat[n_done:] = Status.PENDING
    text = words(dcv.Results(whole._record, {MAIN: table}))
    assert name == "race" or f"unfinished: this rests on {n_done} of" in text


@pytest.mark.parametrize("name", ["failures", "nested", "predictions", "statistic"])
def test_a_run_folder_of_format_1_has_a_report(words, name):
    results = dcv.load(ROOT / "tests" / "store" / "version_1_studies" / name)
    text = words(results)
    assert "Methods" in text and all(each in text for each in results.candidates["candidate"])


def test_tuning_is_counted_for_each_search_by_its_own_parameters(words):
    models = {
        "ridge": GridSearchCV(Ridge(), {"alpha": [0.1, 1e4]}, cv=2),
        "forest": GridSearchCV(RandomForestRegressor(2), {"max_depth": [1]}, cv=2),
    }
    text = words(dcv.evaluate(models, X, y, cv=2))
    assert re.search("alpha=0.1 2 What the search of ridge .* max_depth=1 2 What", text)
    assert "forest (GridSearchCV of RandomForestRegressor)" in text


def test_a_huge_search_has_a_small_report(tmp_path):
    def size(n):
        results = dcv.search(Ridge(), {"alpha": np.logspace(-3, 3, n)}, X[:40], y[:40], cv=2)
        return results.report(tmp_path / "report.html").stat().st_size

    assert size(6000) < size(3) + 250_000  # the rest is Bokeh's script, which varies by release


def test_remarks_on_the_data_are_kept_as_text(words):
    results = study("models")
    remarked = dcv.Results(replace(results._record, remarks=(MARKUP,)), results._outcomes)
    assert f"The data {MARKUP}" in words(remarked)


def test_a_million_replicates_make_it_no_larger(tmp_path):
    few = study("fixed")
    table = Outcomes(1, 10**6)
    table.status[:] = Status.OK
    table.score_table("test", "accuracy")[:] = np.random.default_rng(0).normal(0.7, 0.02, 10**6)
    record = replace(few._record, design=replace(few._record.design, n_splits=10**6))
    many = dcv.Results(record, few._outcomes | {MAIN: table})
    sizes = [each.report(tmp_path / "report.html").stat().st_size for each in (few, many)]
    assert sizes[1] < sizes[0] + 5000 < 2_000_000
