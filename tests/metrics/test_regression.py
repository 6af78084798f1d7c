import numpy as np
import pytest
from hypothesis import given, settings
from sklearn.metrics import get_scorer

from dcv.metrics import Block, Targets, block_metric
from tests.metrics.cases import Case, ReplayRegressor, generators, pick, spoil

WEIGHTED_NAMES = [
    "neg_mean_absolute_error",
    "neg_mean_squared_error",
    "neg_root_mean_squared_error",
    "neg_mean_squared_log_error",
    "neg_root_mean_squared_log_error",
    "neg_mean_absolute_percentage_error",
    "neg_median_absolute_error",
    "r2",
    "explained_variance",
]
SCORERS = {name: get_scorer(name) for name in [*WEIGHTED_NAMES, "neg_max_error"]}


@settings(max_examples=150)
@given(generators)
def test_awkward_data_gives_the_scorers_value_or_nan(rng):
    y = pick(rng, rng.normal(2, 2, 30), rng.integers(4, size=30), np.full(30, 0.1))
    y = (y + pick(rng, 0, 0, 1e9)).astype(pick(rng, float, float, np.float32, int, bool))
    case = Case(rng, y, pick(rng, 1, 2, 5, 20, 300), awkward=True)
    predicted = rng.normal(3, 2, case.shape).round(pick(rng, 0, 9))
    predicted = predicted.astype(pick(rng, float, float, np.float32, int, bool))
    if predicted.dtype.kind == "f":
        spoil(rng, predicted, np.nan, np.inf, -1, 1e38)
    case.responses["predict"] = pick(rng, predicted, np.asfortranarray(predicted))
    for scorer in SCORERS.values():
        case.check(scorer, rng)


@settings(max_examples=20)
@given(generators)
def test_ordinary_data_is_always_answered(rng):
    case = Case(rng, rng.random(500), pick(rng, 50, 20_000), awkward=False)
    case.responses["predict"] = rng.random(case.shape).astype(pick(rng, float, np.float32))
    for name in SCORERS if case.weights is None else WEIGHTED_NAMES:
        assert not np.isnan(case.check(SCORERS[name], rng)).any(), name


@pytest.mark.parametrize("convert", [np.float32, np.int64, np.ndarray.tolist])
def test_single_precision_is_followed_to_the_last_bit(convert):
    rng = np.random.default_rng(0)
    y, predicted = convert(rng.random(9001) * 50), rng.random(9001, np.float32) * 50
    block = Block(Targets.of(y), np.arange(9001)[None], {"predict": predicted[None, None]})
    for name, scorer in SCORERS.items():
        expected = scorer(ReplayRegressor(), {"predict": predicted}, y)
        assert block_metric(scorer)(block).item() == expected, name
