"""Choosing among candidates: the best, or the simplest that is about as good."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from dcv.core.errors import did_you_mean
from dcv.results.notes import trouble_notes
from dcv.results.view import View
from dcv.stats.selection import simplest_within_one_error


def winner_of(view: View) -> int:
    winner = view.metrics[0].leader if view.record.winner is None else view.record.winner
    if winner is None:
        reason = next((f" {note.message}" for note in trouble_notes(view)), "")
        raise ValueError(f"There is no winner: no candidate has a score on every split.{reason}")
    return winner


def simplest(view: View, simpler: Mapping[str, Any]) -> str:
    if not isinstance(simpler, Mapping) or not simpler:
        raise ValueError('Say what is simpler, such as simpler={"alpha": "high"}.')
    winner_of(view)
    metric = view.metrics[0]
    candidates = np.flatnonzero(metric.eligible)
    params = [view.record.params[number] for number in candidates]
    complexity = np.transpose([_complexity(params, *rule) for rule in simpler.items()])
    chosen = simplest_within_one_error(
        metric.scores[np.ix_(candidates, metric.counted)],
        complexity,
        view.record.design.n_folds,
        greater_is_better=metric.greater_is_better,
    )
    return view.names[candidates[chosen]]


def _complexity(params: list[Mapping[str, Any]], name: str, rule: Any) -> list[float]:
    """Rate each candidate by one parameter. One that lacks it is the least simple."""
    known = list(dict.fromkeys(key for each in params for key in each))
    matches = [name] if name in known else [key for key in known if key.endswith(f"__{name}")]
    if len(matches) != 1:
        hint = did_you_mean(name, matches or known)
        raise ValueError(f"{name!r} does not name one parameter of the candidates.{hint}")
    (key,) = matches
    return [_place(key, each[key], rule) if key in each else np.inf for each in params]


def _place(name: str, value: Any, rule: Any) -> float:
    if isinstance(rule, list | tuple):
        return rule.index(value) if value in rule else np.inf
    if rule not in ("high", "low"):
        raise ValueError(
            f"simpler[{name!r}] must be 'high', 'low' or a list of values from the simplest on; "
            f"got {rule!r}."
        )
    sizes = value if isinstance(value, list | tuple) else [np.inf if value is None else value]
    if not all(isinstance(size, Real) for size in sizes):
        raise ValueError(
            f"{name}={value!r} is neither high nor low. List the values from the simplest on."
        )
    return float(sum(sizes)) * (1 if rule == "low" else -1)
