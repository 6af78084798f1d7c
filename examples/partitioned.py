"""A grid search and a bootstrap on a folder of Parquet files, read a partition at a time."""

import tempfile

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dcv

rng = np.random.default_rng(0)
with tempfile.TemporaryDirectory() as folder:
    for number in range(8):
        table = pd.DataFrame(rng.normal(size=(5000, 3)), columns=["price", "adverts", "rain"])
        table["sales"] = 3 * table.adverts - 2 * table.price + rng.normal(size=len(table))
        table.to_parquet(f"{folder}/part-{number}.parquet")

    model = make_pipeline(StandardScaler(), Ridge())
    space = {"ridge__alpha": [0.1, 10, 1000, 100_000]}
    tuned = dcv.search(model, space, folder, "sales", scoring="rmse")
    print(tuned.summary()[["candidate", "estimate", "low", "high"]])
    tuned.report("partitioned.html")

    resampled = dcv.bootstrap(
        tuned.best_model, folder, "sales", n_replicates=100, statistic=lambda fit: fit[-1].coef_
    )
    print(resampled.summary()[["metric", "estimate", "low", "high"]])
    print(*resampled.notes["message"], sep="\n")
