"""Tune a model on all the cores of this machine, test the winner once, and write a report."""

from sklearn.datasets import load_breast_cancer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import dcv

table = load_breast_cancer(as_frame=True).frame.rename(columns={"target": "benign"})
model = make_pipeline(StandardScaler(), SVC())
space = {"svc__C": [0.1, 1, 10, 100], "svc__gamma": [0.0001, 0.001, 0.01, 0.1]}

with dcv.options(n_jobs=-1):
    results = dcv.search(model, space, table, "benign", scoring="accuracy", test_size=0.2)

print(results)
print(results.final_test()[["candidate", "estimate", "low", "high"]])
print("Wrote", results.report("local_search.html"))
