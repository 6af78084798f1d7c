"""Scores of kept responses under other counts of their rows. Nothing is fitted."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from dcv.core.sklearn_private import scorer_parts
from dcv.data.rows import take
from dcv.metrics import Block, Targets, block_metric
from dcv.metrics.recorded import Recorded
from dcv.results.view import MetricScores
from dcv.splits.samples import Samples, resamples
from dcv.stats.bootstrap import jackknife_parts, rows_per_block
from dcv.stats.selection import mean_scorer

_REPLICATES = 2000


class Rescorer:
    """Some candidates' responses on the test rows of some splits, taken together."""

    def __init__(self, metric: MetricScores, candidates: Sequence[int], splits: np.ndarray) -> None:
        held_out = metric.view.record.design.held_out
        assert held_out is not None and held_out.targets is not None
        places = held_out.places(splits)
        self.rows, self._y = held_out.rows[places], held_out.targets[places]
        # A metric of the user's own may read the index, name or type of what it got in the trial.
        is_own = metric.measure.recipe is None and metric.view.y is not None
        self._given_y = take(metric.view.y, self.rows) if is_own else self._y
        self.weights = None if held_out.weights is None else held_out.weights[places]
        self.groups = None if held_out.groups is None else held_out.groups[places]
        self._scorer, self._by_block = metric.scorer, block_metric(metric.scorer)
        self._sign = 1 if metric.greater_is_better else -1
        self._n_candidates = len(candidates)
        self._responses: dict[int, Any] = {}
        kept = metric.view.table().kept["responses"]
        parts = scorer_parts(self._scorer)
        methods = parts.methods if parts else ()
        alike: dict[tuple, dict[int, np.ndarray]] = defaultdict(dict)
        for position, candidate in enumerate(candidates):
            if joined := _joined(kept[candidate, splits], methods):
                method, classes, response = joined
                plain = np.asarray(response)
                plain = plain.astype(float) if plain.dtype.kind == "f" else plain
                alike[method, classes, plain.shape][position] = plain
                self._responses[position] = response if is_own else plain
        self._families = [
            (list(members), method, classes, np.stack(list(members.values())))
            for (method, classes, _), members in alike.items()
        ]

    @classmethod
    def of(
        cls, metric: MetricScores, candidates: Sequence[int], splits: np.ndarray
    ) -> "Rescorer | None":
        """Make one if responses were kept, and they are all that the metric reads."""
        held_out = metric.view.record.design.held_out
        is_kept = held_out is not None and held_out.targets is not None
        is_kept &= "responses" in metric.view.table().kept and len(splits) > 0
        return cls(metric, candidates, splits) if is_kept and scorer_parts(metric.scorer) else None

    @cached_property
    def _blocks(self) -> list[Block | None]:
        y = self._y.astype(float) if self._y.dtype.kind == "f" else self._y
        targets = Targets.of(y, self.weights) if self._by_block else None
        rows = np.arange(len(y))[None]
        return [
            Block(targets, rows, {method: responses[:, None]}, classes) if targets else None
            for _, method, classes, responses in self._families
        ]

    @cached_property
    def row_values(self) -> np.ndarray | None:
        """The (candidates, rows) values whose mean is the score, if the metric is such a mean."""
        values = np.full((self._n_candidates, len(self.rows)), np.nan)
        for (positions, *_), block in zip(self._families, self._blocks, strict=True):
            scores = block and self._by_block and self._by_block.row_scores(block)
            if not isinstance(scores, np.ndarray):
                return None
            values[positions] = self._sign * scores[:, 0]
        return values if np.isfinite(values).all() else None

    def positive_shares(self) -> tuple[float, np.ndarray, np.ndarray]:
        """Give the shares of rows labelled 1 and, for each candidate, predicted so, and both."""
        mean, is_positive = partial(np.average, axis=-1, weights=self.weights), self._y == 1
        predicted, hits = np.full((2, self._n_candidates), np.nan)
        for positions, _, _, responses in self._families:
            says_so = responses.reshape(len(positions), -1) == 1
            predicted[positions], hits[positions] = mean(says_so), mean(says_so & is_positive)
        return float(mean(is_positive)), predicted, hits

    def __call__(self, counts: np.ndarray) -> np.ndarray:
        """Score (samples, rows) counts, as an array of (candidates, samples)."""
        if self.row_values is not None:
            return mean_scorer(self.row_values, self.weights)(counts)
        scores = np.full((self._n_candidates, len(counts)), np.nan)
        for (positions, *family, _), block in zip(self._families, self._blocks, strict=True):
            own = (
                self._by_block(block.resampled(counts))
                if block and self._by_block
                else scores[positions]
            )
            for member, sample in np.argwhere(np.isnan(own)).tolist():
                own[member, sample] = self._ask(positions[member], counts[sample], *family)
            scores[positions] = self._sign * own
        return scores

    def _ask(self, position: int, counts: np.ndarray, method: str, classes: Any) -> float:
        """Call the scorer itself on one sample. NaN if it has no value there, or raises."""
        rows = np.repeat(np.arange(len(counts)), counts)
        weights = {} if self.weights is None else {"sample_weight": self.weights[rows]}
        model = Recorded(None, (method,), classes)
        X = {method: take(self._responses[position], rows)}
        try:
            with warnings.catch_warnings(action="ignore"):
                return float(self._scorer(model, X, take(self._given_y, rows), **weights))
        except Exception:
            return np.nan

    def over(self, samples: Samples) -> np.ndarray:
        return np.hstack(list(map(self, samples.all_counts(rows_per_block(samples.n_rows)))))


def _joined(cells: np.ndarray, methods: Sequence[str]) -> tuple[str, Any, Any] | None:
    """Join the responses of the first method that all splits answered; with it, and the classes."""
    if any(cell is None for cell in cells):
        return None
    method = next((m for m in methods if all(m in c.by_method for c in cells)), None)
    if method is None or any(isinstance(c.by_method[method], list) for c in cells[:1]):
        return None
    classes = {_as_tuple(cell.classes) for cell in (cells[:1] if method == "predict" else cells)}
    if len(classes) > 1:
        return None
    pieces = [cell.by_method[method] for cell in cells]
    is_pandas = all(isinstance(piece, pd.Series | pd.DataFrame) for piece in pieces)
    return method, classes.pop(), pd.concat(pieces) if is_pandas else np.concatenate(pieces)


def _as_tuple(classes: Any) -> tuple | None:
    is_flat = isinstance(classes, np.ndarray) and classes.ndim == 1
    return tuple(classes.tolist()) if is_flat else None


def resampled_holdout(
    metric: MetricScores, candidates: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Score resamples and jackknife samples of a lone split's test rows, if that can be done."""
    key = (resampled_holdout, candidates.tobytes())
    if key not in metric.memo:
        metric.memo[key] = _resample(metric, candidates)
    return metric.memo[key]


def _resample(metric: MetricScores, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    record = metric.view.record
    scored = np.isfinite(metric.estimates[candidates])
    rescorer = Rescorer.of(metric, candidates[scored].tolist(), np.array([0]))
    if rescorer is None:
        return None
    n_rows, groups = len(rescorer.rows), rescorer.groups
    if (n_rows if groups is None else len(np.unique(groups))) < 2:
        return None
    block = round(n_rows**0.5) if record.design.in_time and groups is None else None
    drawn, units = resamples(n_rows, _REPLICATES, record.seed, groups, block)
    both = []
    for samples in (drawn, Samples.jackknife(jackknife_parts(n_rows, units, seed=record.seed))):
        both.append(np.full((len(candidates), len(samples)), np.nan))
        both[-1][scored] = rescorer.over(samples)
    return both[0], both[1]
