import re
from pathlib import Path

import pytest

from dcv.cli.spec import read_spec

ROOT = Path(__file__).parents[2]
DATA = '[data]\nfile = "penguins.csv"\ntarget = "body_mass_g"\n'


@pytest.mark.parametrize(
    ("name", "best", "low", "high"),
    [("compare", max, 0.9, 1), ("search", max, 0.95, 1), ("bootstrap", min, 200, 270)],
)
def test_examples(rows, name, best, low, high):
    found = rows(f"run {ROOT}/examples/{name}.toml --out run")
    assert low < best(row["estimate"] for row in found) <= high
    assert not any(row["n_failed"] for row in found)


def test_the_study_in_the_docs_is_valid(tmp_path):
    (text,) = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/command-line.md").read_text(), re.S)
    (tmp_path / "study.toml").write_text(text)
    assert list(read_spec(tmp_path / "study.toml").models) == ["dummy", "reduced", "mine"]


@pytest.mark.parametrize(
    ("design", "n_splits"),
    [('"holdout"', 1), ('"shuffle"\nrepeats = 3', 3), ('"rolling"\nfolds = 2\ngap = 5', 2)],
)
def test_designs(rows, design, n_splits):
    Path("study.toml").write_text(f"{DATA}[design]\nkind = {design}\n[models.ridge]")
    (row,) = rows("run study.toml --metric mae")
    assert (row["n_splits"], row["metric"]) == (n_splits, "mae")


@pytest.mark.parametrize("role", ["groups", "time"])
def test_a_model_is_tuned_beside_another_under_groups_or_time(rows, role):
    Path("study.toml").write_text(
        f'{DATA}{role} = "flipper_length_mm"\n'
        "[models.dummy]\n[models.ridge]\nspace = { alpha = [1, 1e9] }"
    )
    dummy, ridge = rows("run study.toml --metric mae")
    assert ridge["n_failed"] == 0 and ridge["estimate"] < 0.9 * dummy["estimate"]


def test_a_pipeline_beside_the_study_gets_free_text(rows):
    Path("study").mkdir()
    lines = [f"{'good' if n % 2 else 'poor'} thing {n},{n % 2}" for n in range(60)]
    Path("study/reviews.csv").write_text("\n".join(["review,liked", *lines]))
    Path("study/words.py").write_text(
        "from sklearn.compose import make_column_transformer\n"
        "from sklearn.feature_extraction.text import CountVectorizer\n"
        "from sklearn.naive_bayes import MultinomialNB\n"
        "from sklearn.pipeline import make_pipeline\n"
        "def make(alpha):\n"
        "    words = make_column_transformer((CountVectorizer(), 'review'))\n"
        "    return make_pipeline(words, MultinomialNB(alpha=alpha))\n"
    )
    Path("study/study.toml").write_text(
        'out = "run"\n[data]\nfile = "reviews.csv"\ntarget = "liked"\n'
        '[models.words]\nuse = "words:make"\nparams = { alpha = 0.5 }'
    )
    assert rows("run study/study.toml")[0]["estimate"] == 1
    assert Path("study/run/report.html").exists()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[data", "not valid TOML"),
        ('[data]\nfile = "penguins.csv"', "'target' is missing in [data]"),
        (f'metric = "mae"\n{DATA}', "Did you mean 'metrics'"),
        (f'{DATA}metrics = ["mae"]', "belongs above all tables"),
        (f"{DATA}read.decimals = ','", "Did you mean 'decimal'"),
        (f"{DATA}[design]\nfold = 3", "Unknown key 'fold' in [design]. Did you mean 'folds'"),
        (f"{DATA}[design]\nfolds = 'five'", "design.folds: Expected `int`"),
        (f"{DATA}[design]\nkind = 'bootstap'", "Did you mean 'bootstrap'"),
        (f"{DATA}[design]\nreplicates = 9", "not replicates"),
        (f"{DATA}[models.ridge]\nparam = {{}}", "Did you mean 'params'"),
        (f"{DATA}[models.ridge]\nsteps.a.uses = ''", "Did you mean 'use'"),
        (f"{DATA}[models.ridge]\nparams.alpa = 1", "Did you mean 'alpha'"),
        (f"{DATA}[models.'sklearn.svm:SVR']\nparams.gama = 1", "Did you mean 'gamma'"),
        (f"{DATA}[search]\nstrategy = 'race'", "nothing to tune"),
    ],
)
def test_a_mistake_gets_one_line(command, text, said):
    Path("study.toml").write_text(text)
    (line,) = command("run study.toml", 2).stderr.splitlines()
    assert said in line
