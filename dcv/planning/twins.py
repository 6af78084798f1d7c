"""Finds twins: candidates that are the same model, so that only one of them is fitted."""

import functools
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

from dcv.planning.matching import node_key
from dcv.planning.tree import Tree
from dcv.shortcuts.forms import Reduction, compared, rule_for
from dcv.shortcuts.protocol import Params
from dcv.worker.plan import Twins
from dcv.worker.steps import CandidatePath, Node


class Reducer:
    """Rewrites last steps to their reduced forms, and finds the twins among them."""

    def __init__(self, tree: Tree, kept_methods: Collection[str]) -> None:
        self._tree, self._kept_methods = tree, kept_methods
        self._rule_for: Any = functools.cache(rule_for)
        self._given: dict[Node, Params] = {}
        self._reductions: dict[Node, dict[str, Reduction]] = {}

    def twins(self, paths: Mapping[int, CandidatePath], n_finished: Sequence[int]) -> Twins:
        """Reduce these candidates. Of each form, the one with the most trials stored is fitted."""
        seen = {p.last for p in paths.values() if any(u.needs != "responses" for u in p.scorers)}
        alike: dict[Hashable, list[int]] = defaultdict(list)
        for number, path in paths.items():
            if path.last not in seen and self._reduce(path):
                alike[self._key(path.last)].append(number)
        found = Twins()
        for numbers in (numbers for numbers in alike.values() if len(numbers) > 1):
            fitted = max(numbers, key=lambda number: n_finished[number])
            found.of[fitted] = [number for number in numbers if number != fitted]
            for twin in found.of[fitted]:
                found.reasons[twin] = self._reason(paths[fitted].last, paths[twin].last)
        return found

    def _reduce(self, path: CandidatePath) -> bool:
        """Rewrite a candidate's last step, and say whether it is of a kind that can be compared."""
        node, tree = path.last, self._tree
        if node in self._given:
            return True
        kind = type(node.estimator)
        if (rule := self._rule_for(kind)) is None or node.is_users_code or node.stopping:
            return False
        params = tree.params(node)
        if not tree.anatomy.are_valid(kind, params):
            return False
        read = [use.method_of(kind) or "" for use in path.scorers]
        found = rule(params, {*read, *self._kept_methods})
        key = tree.anatomy.key
        reductions = {
            each.name: each for each in found if key(each.value) != key(params[each.name])
        }
        self._given[node], self._reductions[node] = params, reductions
        changes = {name: each.value for name, each in reductions.items()}
        node.overrides = {**node.overrides, **changes}
        return True

    def _key(self, node: Node) -> Hashable:
        kind: Any = type(node.estimator)
        return kind, node_key(self._tree, node, compared(kind, self._tree.params(node)))

    def _reason(self, fitted: Node, twin: Node) -> str:
        one, other, key = self._given[fitted], self._given[twin], self._tree.anatomy.key
        reductions = self._reductions[fitted] | self._reductions[twin]
        for name in sorted(one.keys() & other.keys()):
            if key(one[name]) != key(other[name]):
                reason = reductions[name].reason if name in reductions else "changes no result"
                return f"{name} {reason}"
        return "it is asked for twice"
