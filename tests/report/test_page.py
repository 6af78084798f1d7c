import copy
import html
import pickle
import re
from dataclasses import replace

import numpy as np
import pytest
import sklearn
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge

import dcv
from dcv.core.outcomes import Outcomes, Status
from dcv.model_selection import GridSearchCV
from dcv.results.record import MAIN
from tests.browser import opened
from tests.report.cases import ALPHAS, AWKWARD, MARKUP, X, study, y

_ALL_DRAWN = """() => Bokeh.documents.length == document.querySelectorAll('.plot').length
    && Bokeh.documents.every(each => each.is_idle)"""


@pytest.fixture
def words(tmp_path):
    def of(results, **arguments):
        page = results.report(tmp_path / "report.html", **arguments).read_text("utf-8")
        body = page[page.index("<main>") : page.index("</main>")]
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())

    return of


def test_the_answer_comes_first_and_agrees_with_the_tables(words):
    results = study("models")
    text, best = words(results), results.summary().query("candidate == 'ridge'").iloc[0]
    numbers = f"{best['estimate']:.2f} (95% interval {best['low']:.2f} to {best['high']:.2f})"
    assert text.index(f"ridge scores best: its mae is {numbers}.") < text.index("Scores")
    assert "to heavy is more than noise" in text
    gap = results.compare(baseline="dummy").query("a == 'ridge'").iloc[0]
    row = re.search(r"Verdict .* dummy (\S+) (\S+) (\S+) \S+ the winner is better", text)
    expected = gap[["difference", "low", "high"]].tolist()
    np.testing.assert_allclose(list(map(float, row.groups())), expected, atol=0.05)


def test_a_search_allows_for_the_luck_of_its_winner(words):
    text = words(study("curve"))
    assert "is within noise" in text
    assert f"expect {study('curve').best_estimate()['estimate']:.2f}" in text


def test_a_winner_chosen_by_another_rule_is_not_called_the_best(words):
    search = GridSearchCV(Ridge(), {"alpha": [0.1, 100]}, refit=lambda _: 1).fit(X, y)
    text = words(search.results_)
    assert "alpha=100 was chosen" in text and "alpha=0.1 scores better by 0.4" in text


def test_a_search_whose_luck_cannot_be_measured_says_so(words):
    results = dcv.search(Ridge(), ALPHAS, X, y, cv=dcv.splits.Holdout(), scoring=Ridge.score)
    assert "only rows that had no part in the search can say" in words(results)


def test_a_report_tells_of_the_final_test_but_never_runs_it(words):
    results = dcv.search(Ridge(), ALPHAS, X, y, test_size=100, scoring="mae")
    assert "The final test" not in words(results)
    tested = results.final_test("alpha=10")["estimate"].item()
    assert f"no part in the choice, alpha=10 scores {tested:.1f}" in words(results)


@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        ("models", ["ridge (Ridge)", "5 splits (shuffled folds)", "Nadeau", "Holm", "seed was 0"]),
        ("grid", ["DecisionTreeRegressor", "random_state=7", "max_depth in {1, 2, None}"]),
        ("bootstrap", ["60 bootstrap resamples", "Corrected estimates", ".632+"]),
        ("nested", ["Tuning was nested", "What each search chose"]),
        ("failed", ["There is no result", "'alpha' parameter of Ridge"]),
    ],
)
def test_a_report_says_what_was_done(words, name, phrases):
    text = words(study(name))
    assert [phrase for phrase in phrases if phrase not in text] == []
    assert f"scikit-learn {sklearn.__version__}" in text


@pytest.mark.parametrize("name", ["random", "many", "halving", "vector"])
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


def test_tuning_is_counted_for_each_search_by_its_own_parameters(words):
    models = {
        "ridge": GridSearchCV(Ridge(), {"alpha": [0.1, 1e4]}, cv=2),
        "forest": GridSearchCV(RandomForestRegressor(2), {"max_depth": [1]}, cv=2),
    }
    text = words(dcv.evaluate(models, X, y, cv=2))
    assert "Splits ridge alpha=0.1 2 forest max_depth=1 2" in text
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


@pytest.mark.parametrize("name", ["curve", "grid", "race", "bootstrap"])
def test_it_opens_offline_and_draws_every_plot(browser, name, tmp_path):
    address = study(name).report(tmp_path / "report.html").as_uri()
    with opened(browser, address, offline=True) as page:
        page.wait_for_function(_ALL_DRAWN)
        assert page.locator(".plot").count() == page.locator(".plot:has(canvas)").count() > 0


def test_users_text_stays_text_in_the_page_its_labels_and_its_tooltips(browser, tmp_path):
    results = study("awkward")
    with opened(browser, results.report(tmp_path / "report.html").as_uri(), offline=True) as page:
        page.wait_for_function(_ALL_DRAWN)
        assert MARKUP in page.title()
        assert all(name in page.inner_text("table") for name in AWKWARD[:4])
        assert f"ValueError: {MARKUP}" in page.inner_text("main")
        plot = page.locator(".plot").first
        plot.scroll_into_view_if_needed()
        box, score = plot.bounding_box(), results.scores["score"][0]
        x, y = page.evaluate(
            """score => { const {frame} = Bokeh.index.get_one(Bokeh.documents[0].roots()[0])
            return [frame.x_scale.compute(0), frame.y_scale.compute(score)] }""",
            score,
        )
        page.mouse.move(box["x"] + x, box["y"] + y, steps=3)
        page.get_by_text(f"{MARKUP}, 2024-").wait_for()
        assert page.locator("img").count() == 0
    axis = results.plot("intervals").yaxis[0]
    assert not re.search(r"\$\$|\\\(", "".join(axis.major_label_overrides.values()))
