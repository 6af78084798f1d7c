"""scikit-learn's grid search on a Dask cluster, by changing one import.

    python cluster_search.py [SCHEDULER_ADDRESS]

Without an address, it starts a small cluster on this machine.
"""

import sys

from distributed import Client
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline

from dcv.model_selection import GridSearchCV


def connect() -> Client:
    if len(sys.argv) > 1:
        return Client(sys.argv[1])
    return Client(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0")


# Dask starts its workers by importing this file again.
if __name__ == "__main__":
    model = Pipeline([("pca", PCA(svd_solver="full")), ("knn", KNeighborsClassifier())])
    grid = {"pca__n_components": [5, 10, 20, 40], "knn__n_neighbors": [1, 3, 5, 9, 15]}
    with connect():
        search = GridSearchCV(model, grid, scoring="accuracy").fit(*load_digits(return_X_y=True))
    print(search.best_params_)
    print(search.results_)
    print("Wrote", search.results_.report("cluster_search.html"))
