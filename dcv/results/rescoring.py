"""Scores of kept responses under other counts of their rows. Nothing is fitted."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dcv.core.outcomes import Outcomes
from dcv.core.sklearn_private import scorer_parts
from dcv.data.rows import take
from dcv.metrics import Block, Targets, block_metric
from dcv.metrics.context import reads_queries, reads_scales
from dcv.metrics.queries import separate_copies
from dcv.metrics.recorded import Recorded
from dcv.results.record import Design
from dcv.splits.samples import Samples
from dcv.stats.bootstrap import rows_per_block
from dcv.stats.selection import mean_scorer
from dcv.stats.variance import mean_deviations, unit_deviations
from dcv.worker.sample import SampledRows
from dcv.worker.scoring import rows_of_response

_HALVES, _HALVES_BY_SCORER = 100, 32  # a scorer costs far more than a block metric


class TestedRows(NamedTuple):
    """The kept test rows of some splits, one split after another."""

    numbers: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None
    groups: np.ndarray | None
    splits: np.ndarray  # those that have rows here
    sizes: np.ndarray  # how many each has here
    totals: np.ndarray  # the weight of all that each tested
    is_whole: bool  # whether none of those is missing here
    scales: np.ndarray | None = None  # of each split: the naive error on its training rows


class Family(NamedTuple):
    """Responses of one kind and shape, as (candidates, rows, ...)."""

    positions: list[int]  # of the candidates
    method: str
    classes: Any
    responses: np.ndarray
    given: Sequence[Any] | None = None  # for each, as the model gave them, if not as arrays


def kept_cells(design: Design, table: Outcomes) -> np.ndarray:
    """Mark the trials whose held-out responses were kept, whole or as a sample."""
    what = "responses" if _is_described(design, table) else "sample"
    if what not in table.kept:
        return np.zeros(table.shape, bool)
    return np.not_equal(table.kept[what], np.array(None))


def _is_described(design: Design, table: Outcomes) -> bool:
    held_out = design.held_out
    return held_out is not None and held_out.targets is not None and "responses" in table.kept


def kept_rows(
    design: Design, table: Outcomes, candidates: np.ndarray, splits: np.ndarray
) -> tuple[TestedRows, Callable[[], np.ndarray]]:
    """Gather the rows of trials that kept some, and a function that gives their `Responses`."""
    cells, scales = np.ix_(candidates, splits), design.naive_errors
    scales = None if scales is None else scales.take(splits, mode="clip")
    if (held_out := design.held_out) is not None and _is_described(design, table):
        places, sizes = held_out.places(splits), np.diff(held_out.starts)[splits]
        columns = held_out.rows, held_out.targets, held_out.weights, held_out.groups
        numbers, y, weights, groups = (c if c is None else c[places] for c in columns)
        totals = np.bincount(np.arange(len(splits)).repeat(sizes), weights, len(splits))
        rows = TestedRows(numbers, y, weights, groups, splits, sizes, totals, True, scales)  # type: ignore[arg-type]
        return rows, lambda: table.kept["responses"][cells]
    samples = table.kept["sample"][cells]
    # Trials that another study stored may have a larger sample, which contains this one.
    least = [min((rows for _, rows in own), key=lambda r: len(r.numbers)) for own in samples.T]
    sizes, totals = np.array([len(e.numbers) for e in least]), np.array([e.total for e in least])

    def responses() -> np.ndarray:
        cut = (_cut(cell, own) for row in samples for cell, own in zip(row, least, strict=True))
        return np.fromiter(cut, object, samples.size).reshape(samples.shape)

    joined = SampledRows.joined(least)
    return TestedRows(*joined[:4], splits, sizes, totals, joined.is_whole, scales), responses


def _cut(cell: tuple[Any, SampledRows], wanted: SampledRows) -> Any:
    responses, rows = cell
    if rows is wanted or np.array_equal(rows.numbers, wanted.numbers):
        return responses
    places = pd.Index(rows.numbers).get_indexer_for(pd.Index(wanted.numbers))
    if len(places) != len(wanted.numbers) or (places < 0).any():
        return responses._replace(by_method={})
    by_method = {
        method: rows_of_response(values, places) for method, values in responses.by_method.items()
    }
    return responses._replace(by_method=by_method)


def families_of(cells: np.ndarray, methods: Sequence[str]) -> list[Family]:
    """Join each candidate's responses over the splits, by the first method that all answered."""
    if family := _family(cells, methods, list(range(len(cells)))):
        return [family]
    alike: dict[tuple, list[int]] = defaultdict(list)
    for position in range(len(cells) if len(cells) > 1 else 0):
        if one := _family(cells[[position]], methods, []):
            kind = one.responses.shape, one.responses.dtype.kind, one.given is None
            alike[one.method, one.classes, *kind].append(position)
    return list(filter(None, (_family(cells[own], methods, own) for own in alike.values())))


def _family(cells: np.ndarray, methods: Sequence[str], positions: list[int]) -> Family | None:
    """Join the responses of some candidates; None unless they are all of one kind."""
    flat = cells.ravel().tolist()
    method = next((m for m in methods if any(m in cell.by_method for cell in flat)), None)
    pieces = [cell.by_method.get(method) for cell in flat]
    classes = set(map(_as_tuple, {id(c.classes): c.classes for c in flat}.values()))
    kinds, given = set(map(type, pieces)), None
    if len(classes) > 1 and (method != "predict" or None in classes):
        return None
    if method is None or len(kinds) > 1 or not len(flat):
        return None
    by_candidate = [pieces[at : at + cells.shape[1]] for at in range(0, len(flat), cells.shape[1])]
    try:
        if kinds <= {pd.Series, pd.DataFrame}:
            given = [pd.concat(own) for own in by_candidate]
        elif kinds == {list} and method != "predict":
            given = [list(map(np.concatenate, zip(*own, strict=True))) for own in by_candidate]
            pieces = [np.column_stack(piece) for piece in pieces]
        values = np.concatenate(pieces)
        values = values.reshape(len(cells), -1, *values.shape[1:])
    except (TypeError, ValueError):  # their shapes differ, or they are sparse
        return None
    values = values.astype(float, copy=False) if values.dtype.kind == "f" else values
    most = max(classes, key=lambda each: len(each or ()))
    return Family(positions, method, most, values, given)


def _as_tuple(classes: Any) -> tuple | None:
    if isinstance(classes, list):  # of several targets
        return tuple(map(_as_tuple, classes))
    is_flat = isinstance(classes, np.ndarray) and classes.ndim == 1
    return tuple(classes.tolist()) if is_flat else None


@dataclass(frozen=True, eq=False)
class Rescorer:
    """A metric of some candidates' responses, as a function of how often each row counts."""

    scorer: Any  # one of `make_scorer`
    sign: int  # turns its score into the value reported
    rows: TestedRows
    families: Sequence[Family]
    n_candidates: int
    y: Any = None  # the targets as a metric of the user's own got them: index, name and type
    beside: np.ndarray | None = None  # each row's query or scale, if the metric reads one
    # With an ideal value, a score is its distance from that, counted towards each candidate's side.
    ideal: float = 0.0
    sides: np.ndarray | None = None

    def __post_init__(self) -> None:
        rows = self.rows
        if self.beside is not None or rows.targets.ndim > 1:
            return
        if reads_queries(self.scorer) and rows.groups is not None:
            # A query that several splits test is ranked anew in each.
            split = np.arange(len(rows.splits)).repeat(rows.sizes)
            vars(self)["beside"] = pd.factorize(rows.groups)[0] * len(rows.splits) + split
        elif reads_scales(self.scorer) and rows.scales is not None:
            vars(self)["beside"] = rows.scales.repeat(rows.sizes)

    @cached_property
    def _by_block(self) -> Any:
        return block_metric(self.scorer, is_silent=True)

    @cached_property
    def _blocks(self) -> list[Block | None]:
        y = self.rows.targets
        y = y if self.beside is None else np.column_stack([y, self.beside])
        y = y.astype(float) if y.dtype.kind == "f" else y
        targets = Targets.of(y, self.rows.weights) if self._by_block else None
        rows = np.arange(len(y))[None]
        return [
            Block(targets, rows, {each.method: each.responses[:, None]}, each.classes)
            if targets and not _has_several_targets(each)
            else None
            for each in self.families
        ]

    @cached_property
    def row_values(self) -> np.ndarray | None:
        """The (candidates, rows) values whose mean is the score, if the metric is such a mean."""
        values = np.full((self.n_candidates, len(self.rows.numbers)), np.nan)
        for family, block in zip(self.families, self._blocks, strict=True):
            scores = block and self._by_block.row_scores(block)
            if not isinstance(scores, np.ndarray):
                return None
            values[family.positions] = self.sign * scores[:, 0]
        return values if np.isfinite(values).all() else None

    def __call__(self, counts: np.ndarray) -> np.ndarray:
        """Score (samples, rows) counts, as an array of (candidates, samples)."""
        if self.row_values is not None:
            return mean_scorer(self.row_values, self.rows.weights)(counts)
        step = rows_per_block(self.n_candidates * counts.shape[1] // 2)
        return np.hstack(
            [self._score(counts[at : at + step]) for at in range(0, len(counts), step)]
        )

    def _score(self, counts: np.ndarray) -> np.ndarray:
        scores = np.full((self.n_candidates, len(counts)), np.nan)
        for family, block in zip(self.families, self._blocks, strict=True):
            own = self._by_block(block.resampled(counts)) if block else scores[family.positions]
            for member, sample in np.argwhere(np.isnan(own)).tolist():
                own[member, sample] = self._ask(family, member, counts[sample])
            scores[family.positions] = self.sign * own
        return scores if self.sides is None else self.sides[:, None] * (scores - self.ideal)

    def _ask(self, family: Family, member: int, counts: np.ndarray) -> float:
        """Call the scorer itself on one sample. NaN if it has no value there, or raises."""
        rows, weights = np.repeat(np.arange(len(counts)), counts), self.rows.weights
        classes = family.classes
        if _has_several_targets(family):
            classes = list(map(np.array, classes))
        response = (family.responses if family.given is None else family.given)[member]
        y = take(self.rows.targets if self.y is None else self.y, rows)
        if self.beside is not None:
            beside = self.beside[rows]
            beside = separate_copies(beside, rows) if reads_queries(self.scorer) else beside
            y = np.column_stack([y, beside])
        try:
            with warnings.catch_warnings(action="ignore"):
                score = self.scorer(
                    Recorded(None, (family.method,), classes),
                    {family.method: rows_of_response(response, rows)},
                    y,
                    **({} if weights is None else {"sample_weight": weights[rows]}),
                )
                return float(score)
        except Exception:
            return np.nan

    def pooled(self, times: int = 1) -> np.ndarray:
        """Score all the rows together, each counted this many times."""
        return self(np.full((1, len(self.rows.numbers)), times, np.uint8))[:, 0]

    def of_parts(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """Score each of some sets of rows by itself, as an array of (candidates, sets)."""
        scores, sizes = np.full((self.n_candidates, len(parts)), np.nan), list(map(len, parts))
        for alike in pd.Series(sizes).groupby(sizes).indices.values():
            rows = np.array([parts[part] for part in alike])
            for family, whole in zip(self.families, self._blocks, strict=True):
                if whole is not None:
                    own = {family.method: family.responses[:, rows]}
                    block = Block(whole.targets, rows, own, family.classes)
                    scores[np.ix_(family.positions, alike)] = self.sign * self._by_block(block)
        undefined = set()  # lone classes on which the metric has no value, as an AUC has none
        for part in np.flatnonzero(np.isnan(scores).any(axis=0)).tolist():
            rows = parts[part]
            targets = frozenset(self.rows.targets[rows].ravel().tolist())
            if targets not in undefined:
                cut = [
                    f._replace(responses=f.responses[:, rows], given=None) for f in self.families
                ]
                scores[:, part] = replace(self.with_targets_of(rows), families=cut).pooled()
                reads_ranks = self._by_block and all(f.method != "predict" for f in cut)
                counts = self.rows.weights is None or self.rows.weights[rows].any()
                if reads_ranks and counts and len(targets) == 1 and np.isnan(scores[:, part]).all():
                    undefined.add(targets)
        return scores

    def deviations(self, units: np.ndarray, seed: int) -> np.ndarray:
        """Give each candidate's deviations (see `stats.variance`) over these units of the rows."""
        if self.row_values is not None:
            return mean_deviations(self.row_values, self.rows.weights, units)
        return unit_deviations(self, units, _HALVES if self._by_block else _HALVES_BY_SCORER, seed)

    def over(self, samples: Samples) -> np.ndarray:
        return np.hstack(list(map(self, samples.all_counts(rows_per_block(samples.n_rows)))))

    def with_targets_of(self, sources: np.ndarray) -> "Rescorer":
        """Give each row the target and weight of another. Rows beyond the last need responses."""
        rows, y = self.rows, None if self.y is None else take(self.y, sources)
        weights = None if rows.weights is None else rows.weights[sources]
        changed = {"numbers": rows.numbers[sources], "targets": rows.targets[sources]}
        beside = take(self.beside, sources)
        return replace(self, rows=rows._replace(weights=weights, **changed), y=y, beside=beside)

    def shifted(self, shifts: Sequence[np.ndarray]) -> "Rescorer":
        """Add to the responses of each family."""
        both = zip(self.families, shifts, strict=True)
        moved = [f._replace(responses=f.responses + shift, given=None) for f, shift in both]
        return replace(self, families=moved)

    def with_added_rows(self, sources: np.ndarray, are_like: np.ndarray) -> "Rescorer":
        """Add a row with each source's target, and the typical response of the rows marked for it.

        `are_like` marks rows of one target. A predicted label is that target; a score, their mean.
        """
        n_rows, families = len(self.rows.numbers), []
        for family in self.families:
            values, given = family.responses, family.given
            if family.method == "predict":
                labels = self.rows.targets[are_like.argmax(axis=1)]
                shape = len(values), len(labels), *values.shape[2:]
                added = np.broadcast_to(labels.reshape(shape[1:]), shape)
            else:
                added = np.stack([values[:, like].mean(axis=1) for like in are_like], axis=1)
            values = np.concatenate([values, added], axis=1)
            if given is not None and isinstance(given[0], list):
                ends = np.cumsum([each.shape[1] for each in given[0]])[:-1]
                given = [np.split(own, ends, axis=1) for own in values]
            else:
                given = None
            families.append(family._replace(responses=values, given=given))
        longer = self.with_targets_of(np.append(np.arange(n_rows), sources))
        if (weights := longer.rows.weights) is not None:
            weights[n_rows:] = weights[:n_rows].mean()
        return replace(longer, families=families)


def _has_several_targets(family: Family) -> bool:
    return bool(family.classes) and isinstance(family.classes[0], tuple)


def reads_responses(scorer: Any) -> tuple[str, ...]:
    """Name the methods whose responses are all that a scorer reads; none if it takes the model."""
    parts = scorer_parts(scorer)
    return parts.methods if parts else ()
