"""Validate a risk model: discrimination, calibration, net benefit, subgroups and importance."""

from sklearn.datasets import load_diabetes
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dcv

patients = load_diabetes(as_frame=True, scaled=False).frame
patients["progressed"] = patients.pop("target") > 200
model = make_pipeline(StandardScaler(), LogisticRegression())
metrics = ["roc_auc", "brier", "calibration_slope"]

results = dcv.evaluate(model, patients, "progressed", repeats=5, scoring=metrics, importance=True)

print(results, results.threshold("balanced_accuracy"), sep="\n")
print("Wrote", results.report("clinical_model.html", by=["sex", "age"]))
