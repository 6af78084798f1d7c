import copy
import re

import pytest

import dcv
from dcv.core.outcomes import Status
from dcv.dashboard.panel import panel
from dcv.results.record import MAIN
from dcv.scheduler.bars import ProgressState
from tests.report.cases import NAMES, study
from tests.studies.conftest import in_this_process  # noqa: F401

STANDING = ProgressState(3, 9, "3/9 trials", "")


def pending(name, cells):
    whole = study(name)
    table = copy.deepcopy(whole._outcomes[MAIN])
    table.status[cells] = Status.PENDING
    return dcv.Results(whole._record, whole._outcomes | {MAIN: table})


def test_the_best_so_far_leads_although_a_worse_one_has_finished():
    shown = panel(STANDING, pending("models", (1, slice(3, None))), is_over=False)
    assert re.findall(r"<td>(\w+)</td>", shown) == ["ridge", "heavy", "dummy"]
    assert ">3/5<" in shown


def test_one_lucky_split_does_not_take_the_lead():
    shown = panel(STANDING, pending("models", (1, slice(1, None))), is_over=False)
    assert re.findall(r"<td>(\w+)</td>", shown) == ["heavy", "dummy", "ridge"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("n_splits", [0, 1, 2])
def test_every_kind_of_study_can_be_shown_from_its_start(name, n_splits):
    shown = panel(STANDING, pending(name, (slice(None), slice(n_splits, None))), is_over=True)
    assert "stopped" in shown and "<img" not in shown
    assert ("<table>" in shown) == (n_splits > 0 and name != "failed")
    assert not re.search(r"\bnan\b", shown) and len(shown) < 20_000
