"""The bias of ranks that are pooled over leave-one-out fits."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from dcv.results.rescoring import Family, TestedRows
from dcv.results.view import MetricScores


def bias_of_ranks(metric: MetricScores, candidates: np.ndarray) -> np.ndarray:
    """Find how far each pooled score moves when each row is given back to its class.

    A model that lacks one of a class's n rows puts that class's odds at (n - 1) / n of what the
    other models do. Where it has little skill, that is enough to reverse the order of the rows.
    """
    bias = np.zeros(len(candidates))
    for own, rescorer in metric.rescorers(candidates):
        families = [_restored(family, rescorer.rows) for family in rescorer.families]
        bias[own] = replace(rescorer, families=families).pooled() - rescorer.pooled()
    return np.nan_to_num(bias)


def _restored(family: Family, rows: TestedRows) -> Family:
    if family.method == "predict" or family.classes is None or rows.targets.ndim > 1:
        return family
    is_of = rows.targets[:, None] == np.array(family.classes)
    weights = np.ones((len(is_of), 1)) if rows.weights is None else rows.weights[:, None]
    shares = is_of * weights / np.maximum((is_of * weights).sum(axis=0), np.finfo(float).tiny)
    lost, values = -np.log1p(-shares.clip(max=0.5)), family.responses
    if values.ndim == 2:  # they are of the greater of two classes
        lost = lost[:, -1] - lost[:, 0]
    if family.method == "decision_function":
        values = values + lost
    elif values.ndim == 2:
        values = expit(logit(values) + lost)
    else:
        values = values * np.exp(lost)
        values /= values.sum(axis=-1, keepdims=True)
    # Rounding lets a model that knows only the classes' sizes tie all rows again.
    return family._replace(responses=values.round(12), given=None)
