import copy
import json
import re

import pytest
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge

import dcv
from dcv.core.outcomes import Status
from dcv.dashboard.leaders import leaders_of
from dcv.dashboard.panel import panel
from dcv.results.record import MAIN
from dcv.scheduler.bars import ProgressState
from tests.report.cases import NAMES, study
from tests.studies.conftest import in_this_process  # noqa: F401

X, y = load_diabetes(return_X_y=True)


def shown_of(results, with_intervals=True, is_final_test=False):
    leaders = leaders_of(results._view, is_final_test)
    return panel(ProgressState(3, 9, (leaders.best,), leaders=leaders), with_intervals)


def pending(name, cells):
    whole = study(name)
    table = copy.deepcopy(whole._outcomes[MAIN])
    table.status[cells] = Status.PENDING
    return dcv.Results(whole._record, whole._outcomes | {MAIN: table})


def test_the_best_so_far_leads_although_a_worse_one_has_finished():
    shown = shown_of(pending("models", (1, slice(3, None))))["html"].partition("</table>")[0]
    assert re.findall(r"<td>(\w+)</td>", shown) == ["ridge", "heavy", "dummy"]
    assert ">3/5<" in shown


def test_one_lucky_split_does_not_take_the_lead():
    shown = shown_of(pending("models", (1, slice(1, None))))["html"].partition("</table>")[0]
    assert re.findall(r"<td>(\w+)</td>", shown) == ["heavy", "dummy", "ridge"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("n_splits", [0, 1, 2])
def test_every_kind_of_study_can_be_shown_from_its_start(name, n_splits):
    news = shown_of(pending(name, (slice(None), slice(n_splits, None))), n_splits != 1)
    shown = json.loads(json.dumps(news, allow_nan=False))["html"]
    assert "<img" not in shown and not re.search(r"\bnan\b", shown) and len(shown) < 40_000
    assert ("<table>" in shown) == (n_splits > 0 and name != "failed")
    if "<table>" in shown:
        assert news["parts"][0].split()[-1] == re.search(r'<td class="number">(.*?)<', shown)[1]


def test_a_second_metric_and_a_statistic_are_shown():
    results = dcv.bootstrap(
        Ridge(), X, y, n_replicates=30, scoring=["mae", "r2"], statistic=lambda fit: fit.coef_[:7]
    )
    shown = shown_of(results)["html"]
    for row in results.summary().head(8).itertuples():
        assert row.metric in shown and f">{row.low:.4g} to {row.high:.4g}<" in shown
    assert "1 more" in shown


def test_a_final_test_is_headed_so_and_shows_its_own_score():
    results = dcv.search(Ridge(), {"alpha": [0.1, 1]}, X, y, test_size=0.3, scoring="mae")
    assert shown_of(results)["heading"] == "Search of Ridge"
    score = results.final_test()["estimate"].item()
    shown = shown_of(results, is_final_test=True)
    assert (shown["heading"], shown["parts"]) == ("Final test of Ridge", (f"mae {score:.4g}",))
    assert shown["title"] == "the winner on 133 rows that were set aside"
