import numpy as np
import pytest
from hypothesis import given, settings
from sklearn import metrics
from sklearn.metrics import get_scorer, make_scorer

from dcv.metrics import block_metric
from tests.metrics.cases import Case, generators, pick, spoil

LABEL_SETS = [
    np.array([0, 1]),
    np.array([0, 1]),
    np.array([-1, 1]),
    np.array([1, 2]),
    np.array([0.0, 1.0]),
    np.array([False, True]),
    np.array(["no", "yes"]),
    np.array(["no", "yes"], dtype=object),
    np.array([0, 1, 2]),
    np.array([1, 4, 6, 9], dtype=np.uint8),
    np.array(["a", "b", "c"], dtype=object),
    np.array([1]),
]
FRACTIONS = ["precision", "recall", "f1", "jaccard"]
ANY_CLASSES = [
    "accuracy",
    "balanced_accuracy",
    "matthews_corrcoef",
    "neg_log_loss",
    "neg_brier_score",
    "roc_auc_ovr",
    "roc_auc_ovr_weighted",
    "average_precision",
    *(f"{name}_{average}" for name in FRACTIONS for average in ["macro", "micro", "weighted"]),
]
TWO_CLASSES = [*FRACTIONS, "roc_auc"]


def classification(rng, labels, m, awkward):
    def draw(shape):
        shares = rng.dirichlet(np.full(len(labels), 1 if awkward else 100))
        return rng.choice(labels, shape, p=shares)

    case = Case(rng, np.concatenate([labels, draw(60)]), m, awkward, labels)
    raw = rng.random((*case.shape, len(labels))).round(pick(rng, 1, 9)) + 1e-20
    probabilities = raw / raw.sum(axis=-1, keepdims=True)
    case.responses = {"predict": draw(case.shape), "predict_proba": probabilities}
    if rng.random() < 0.5:
        case.responses["decision_function"] = raw[..., 0] - 0.5 if len(labels) == 2 else raw
    return case


def random_scorers(rng, labels):
    positive = {"pos_label": pick(rng, *labels.tolist(), labels.tolist()[0], 1, 7, None)}
    method = pick(rng, "predict", "predict_proba", ("decision_function", "predict_proba"))
    for function in ["precision", "recall", "f1", "fbeta", "jaccard"]:
        average = pick(rng, "binary", "binary", "macro", "micro", "weighted")
        keywords = positive if average == "binary" else pick(rng, {}, {"pos_label": None})
        fill = pick(rng, "warn", 0, 1.0, 1 if function == "jaccard" else np.nan)
        keywords = keywords | ({"beta": 0.3} if function == "fbeta" else {})
        yield make_scorer(
            getattr(metrics, f"{function}_score"), average=average, zero_division=fill, **keywords
        )
    yield make_scorer(metrics.balanced_accuracy_score, adjusted=True)
    yield make_scorer(metrics.brier_score_loss, response_method="predict_proba", **positive)
    ranked = {"response_method": method, "average": pick(rng, "macro", "weighted")}
    yield make_scorer(metrics.average_precision_score, **ranked, **positive)
    yield make_scorer(metrics.roc_auc_score, multi_class=pick(rng, "ovr", "ovo"), **ranked)
    yield from map(get_scorer, ANY_CLASSES[:8])


@settings(max_examples=120)
@given(generators)
def test_awkward_data_gives_the_scorers_value_or_nan(rng):
    labels = pick(rng, *LABEL_SETS)
    case = classification(rng, labels, pick(rng, 1, 3, 8, 30, 30), awkward=True)
    responses = case.responses
    for method in sorted(responses.keys() - {"predict"}):
        responses[method] = responses[method].astype(pick(rng, float, float, np.float32))
        spoil(rng, responses[method], np.nan, np.inf, -0.1, 1.1, 0.123, 0, 1)
    if labels.dtype.kind in "OU":
        spoil(rng, responses["predict"], "zz", None)
    elif rng.random() < 0.5:
        responses["predict"] = responses["predict"].astype(float)
        spoil(rng, responses["predict"], 0.5, np.nan, 3, -2)
    case.classes = pick(rng, *[labels] * 8, labels[::-1], labels[:2])
    for scorer in random_scorers(rng, labels):
        case.check(scorer, rng)


@settings(max_examples=15)
@given(generators)
def test_ordinary_data_is_always_answered(rng):
    labels = np.arange(pick(rng, 2, 2, 4))
    case = classification(rng, labels, pick(rng, 200, 1500), awkward=False)
    for name in ANY_CLASSES + (TWO_CLASSES if len(labels) == 2 else []):
        assert not np.isnan(case.check(get_scorer(name), rng)).any(), name


@pytest.mark.parametrize("name", ["accuracy", "f1", "f1_macro", "precision_weighted", "jaccard"])
def test_label_metrics_match_to_the_last_bit(name):
    rng, scorer = np.random.default_rng(0), get_scorer(name)
    for _ in range(5):
        case = classification(rng, np.arange(2), 57, awkward=False)
        case.weights = None
        assert block_metric(scorer)(case.block())[0, 0] == case.expected(scorer, 0, 0)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", ["neg_log_loss", "neg_brier_score", "roc_auc_ovr"])
def test_single_precision_probabilities_are_answered(name, n_classes):
    rng = np.random.default_rng(0)
    case = classification(rng, np.arange(n_classes), 500, awkward=False)
    case.weights = case.counts = None
    case.responses["predict_proba"] = case.responses["predict_proba"].astype(np.float32)
    assert not np.isnan(case.check(get_scorer(name), rng)).any()
