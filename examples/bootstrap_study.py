"""Refit two models on many resamples, and see how their errors vary.

python bootstrap_study.py [REPLICATES]
"""

import sys

from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge

import dcv

n_replicates = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
table = load_diabetes(as_frame=True).frame.rename(columns={"target": "progression"})
models = {"light penalty": Ridge(alpha=0.1), "heavy penalty": Ridge(alpha=2)}

results = dcv.bootstrap(models, table, "progression", n_replicates=n_replicates, scoring="mae")

print(results.summary(level=[0.8, 0.95])[["candidate", "estimate", "level", "low", "high"]])
print(results.compare()[["a", "b", "difference", "low", "high", "verdict"]])
print("Wrote", results.report("bootstrap_study.html"))
