"""The bias of ranks that are pooled over leave-one-out fits."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from dcv.results.rescoring import Family, TestedRows
from dcv.results.view import MetricScores


def bias_of_ranks(metric: MetricScores, candidates: np.ndarray) -> np.ndarray:
    """Find how much better each pooled score may be than it seems.

    A model that lacks one of a class's n rows puts that class's odds at (n - 1) / n of what the
    other models do. Where it has little skill, that is enough to reverse the order of the rows.
    So each row is given back to its class. The coefficients lean away from it too, by an unknown
    amount, so the score is also allowed to be that of a constant.
    """
    bias = np.zeros(len(candidates))
    for own, rescorer in metric.rescorers(candidates):
        if all(_ranks_classes(family, rescorer.rows) for family in rescorer.families):
            restored = [_restored(family, rescorer.rows) for family in rescorer.families]
            constant = list(map(_constant, restored))
            one, other = (replace(rescorer, families=f).pooled() for f in (restored, constant))
            best = np.where(metric.gains(other) > metric.gains(one), other, one)
            bias[own] = best - rescorer.pooled()
    return np.nan_to_num(bias)


def _ranks_classes(family: Family, rows: TestedRows) -> bool:
    return family.method != "predict" and family.classes is not None and rows.targets.ndim == 1


def _constant(family: Family) -> Family:
    values = family.responses
    return family._replace(responses=0 * values + values.mean(axis=1, keepdims=True))


def _restored(family: Family, rows: TestedRows) -> Family:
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
