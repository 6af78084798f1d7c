"""What the commands do, as a user would write it with pandas, scikit-learn and Bokeh.

python -m jobs.plain_study evaluate|search|bootstrap|run|report FILE OUT N_JOBS [SCHEDULER]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.stats
from bokeh.embed import file_html
from bokeh.plotting import figure
from jobs.plain_dask import use_dask


def prepared(model, scales):
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import Pipeline, make_pipeline
    from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

    numbers = make_pipeline(SimpleImputer(strategy="median"), *[StandardScaler()] * scales)
    encoder = OneHotEncoder(sparse_output=False) if scales else OrdinalEncoder()
    columns = make_column_transformer((encoder, ["plan", "town"]), remainder=numbers)
    return Pipeline([("prepare", columns), ("model", model)])


def scores_of(command, table, n_jobs):
    from sklearn.dummy import DummyClassifier
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
    from sklearn.tree import DecisionTreeClassifier

    X, y = table.drop(columns="left"), table["left"]
    cv = StratifiedKFold(5, shuffle=True, random_state=0)
    logistic = prepared(LogisticRegression(max_iter=1000), scales=True)
    tree = prepared(DecisionTreeClassifier(), scales=False)
    depths = {"model__max_depth": [2, 4, 6, 8, 10, 12]}
    if command == "search":
        found = GridSearchCV(tree, depths, cv=cv, n_jobs=n_jobs).fit(X, y).cv_results_
        splits = pd.DataFrame(found, list(map(str, found["params"]))).filter(like="split")
        return splits.T
    if command == "bootstrap":
        draws = np.random.default_rng(0).integers(0, len(y), (40, len(y)))
        cv = [(rows, np.setdiff1d(np.arange(len(y)), rows)) for rows in draws]
        models = {"logistic": logistic}
    elif command == "run":
        models = {"logistic": logistic, "tree": GridSearchCV(tree, {"model__max_depth": [4, 8]})}
    else:
        boosting = prepared(HistGradientBoostingClassifier(), scales=False)
        models = {"dummy": DummyClassifier(), "logistic": logistic, "boosting": boosting}
    return pd.DataFrame(
        {name: cross_val_score(m, X, y, cv=cv, n_jobs=n_jobs) for name, m in models.items()}
    )


def report(scores, out):
    summary = scores.agg(["mean", "std"]).T
    reach = scipy.stats.t.ppf(0.975, len(scores) - 1) * summary["std"] * np.sqrt(1 / 5 + 1 / 4)
    summary = summary.assign(low=summary["mean"] - reach, high=summary["mean"] + reach)
    plot = figure(y_range=list(summary.index))
    plot.hbar(summary.index, 0.2, summary["low"], summary["high"])
    (out / "report.html").write_text(file_html(plot, "inline") + summary.to_html())
    summary.rename(columns={"mean": "estimate"}).to_csv(out / "summary.csv")
    print(summary)


if __name__ == "__main__":
    command, file, out, n_jobs, *scheduler = sys.argv[1:]
    use_dask(*scheduler)
    table = pd.read_csv(file)
    scores = table if command == "report" else scores_of(command, table, int(n_jobs))
    scores.to_csv(Path(out, "scores.csv"), index=False)
    report(scores, Path(out))
