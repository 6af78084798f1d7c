import pytest

import dcv

SEARCH = "search penguins.csv --target body_mass_g --model ridge --param alpha=log:0.01..100"


def test_auto_under_a_time_budget_has_a_winner_and_a_final_test(command):
    done = command(f"{SEARCH} --strategy auto --time-budget 1s --test-size 0.2 --out run")
    results = dcv.load("run")
    assert results._view.record.time_budget == 1
    assert "search (auto)" in done.output
    assert "had no part in the choice" in done.output


@pytest.mark.parametrize("strategy", ["auto", "bayes", "random", "race"])
def test_a_dry_run_tells_of_the_budget(command, strategy):
    done = command(f"{SEARCH} --strategy {strategy} --candidates 3 --time-budget 20min --dry-run")
    assert "15 trials" in done.output
    assert "ends after 20 minutes" in done.output


def test_a_bad_budget_is_refused(command):
    assert "'soon'" in command(f"{SEARCH} --time-budget soon", status=2).output


@pytest.mark.parametrize("line", ["time_budget = 60", 'strategy = "auto"'])
def test_a_nested_search_says_what_it_cannot_take(command, tmp_path, line):
    (tmp_path / "study.toml").write_text(
        '[data]\nfile = "penguins.csv"\ntarget = "body_mass_g"\n[models.dummy]\n'
        f"[models.ridge]\nspace = {{ alpha = [1, 2] }}\n[search]\n{line}\n"
    )
    assert "keep just one model" in command("run study.toml", status=2).output


def test_a_search_in_which_every_fit_failed_gives_the_cause_and_a_report(command, tmp_path):
    done = command(f"{SEARCH.replace('log:0.01..100', '-1,-2')} --out run", status=1)
    assert "'alpha' parameter" in done.output
    assert (tmp_path / "run/report.html").exists()
