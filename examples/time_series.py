"""Score forecasts on windows that move forward, so that no model trains on the future."""

import numpy as np
import pandas as pd
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge

import dcv
from dcv.splits import Rolling

# Three years of made-up daily sales, with a trend, a yearly wave and busy weekends.
days = pd.date_range("2022-01-01", "2024-12-31")
noise = np.random.default_rng(0).normal(0, 6, len(days))
wave = 15 * np.sin(2 * np.pi * days.day_of_year / 365)
sales = pd.Series(100 + 0.03 * np.arange(len(days)) + wave + 20 * (days.day_of_week > 4) + noise)

# A forecast is made a week ahead, so it knows only sales that are at least that old.
table = pd.DataFrame(
    {
        "day": days,
        "is_weekend": days.day_of_week > 4,
        "a_week_ago": sales.shift(7),
        "recent_mean": sales.shift(7).rolling(14).mean(),
        "sales": sales,
    }
).dropna()

models = {
    "mean": DummyRegressor(),
    "ridge": Ridge(),
    "forest": RandomForestRegressor(n_estimators=20, min_samples_leaf=5),
}
windows = Rolling(n_splits=8, test_size="60D", gap="7D")
results = dcv.evaluate(models, table, "sales", time="day", cv=windows, scoring="mae")

print(results)
print("Wrote", results.report("time_series.html"))
