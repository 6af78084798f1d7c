"""Finds the families of steps that shortcuts can answer."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

from dcv.core.outcomes import ShortcutUse
from dcv.planning.tree import Tree
from dcv.shortcuts.protocol import BaseShortcut, Params
from dcv.shortcuts.registry import shortcuts_for
from dcv.worker.steps import Node


class Match(NamedTuple):
    """A family of steps, and the shortcut that can answer it."""

    shortcut: BaseShortcut
    nodes: list[Node]
    members: list[Params]


def node_key(tree: Tree, node: Node, params: Params) -> Hashable:
    """Make a key that is equal for steps of one class that agree in `params` and all else."""
    arguments = tuple((name, id(value)) for name, value in node.fit_params.items())
    anatomy = tree.anatomy
    return node.parent, anatomy.key(dict(params)), anatomy.settings_key(node.estimator), arguments


class Matcher:
    """Finds families among nodes, and notes why the other nodes have none."""

    def __init__(self, tree: Tree, is_admitted: Callable[[BaseShortcut, Node], bool]) -> None:
        """`is_admitted` says whether a shortcut that is not exact may answer for a node."""
        self.declined: dict[Node, ShortcutUse] = {}
        self._tree = tree
        self._is_admitted = is_admitted

    def families(
        self,
        nodes: Iterable[Node],
        kinds: tuple[type, ...],
        objection: Callable[[Match], str | None],
    ) -> Iterator[Match]:
        """Yield the families, each node in at most one. `objection` may refuse a family."""
        by_class: dict[type, list[Node]] = defaultdict(list)
        for node in nodes:
            by_class[type(node.estimator)].append(node)
        for estimator_class, left in by_class.items():
            for shortcut in shortcuts_for(estimator_class):
                if isinstance(shortcut, kinds):
                    some = [n for n in left if shortcut.exact or self._is_admitted(shortcut, n)]
                    found = [f for f in self._gather(shortcut, some) if self._holds(f, objection)]
                    taken = {node for family in found for node in family.nodes}
                    left = [node for node in left if node not in taken]
                    for node in taken:
                        self.declined.pop(node, None)
                    yield from found

    def _holds(self, family: Match, objection: Callable[[Match], str | None]) -> bool:
        reason = objection(family)
        if reason is not None:
            self.declined.update(
                dict.fromkeys(family.nodes, ShortcutUse(family.shortcut.name, reason))
            )
        return reason is None

    def _gather(self, shortcut: BaseShortcut, nodes: list[Node]) -> list[Match]:
        if len(nodes) < shortcut.fewest_members:
            return []
        alike: dict[Hashable, list[Node]] = defaultdict(list)
        free = shortcut.varies - shortcut.fixed(self._tree.params(nodes[0])).keys()
        for node in nodes:
            fixed = {k: v for k, v in node.overrides.items() if k not in free}
            alike[node.parent, id(node.estimator), self._tree.anatomy.key(fixed)].append(node)
        # Separate objects, as in a dict of models, may still differ only in what varies.
        merged: dict[Hashable, list[Node]] = defaultdict(list)
        for siblings in alike.values():
            fixed = shortcut.fixed(self._tree.params(siblings[0]))
            merged[node_key(self._tree, siblings[0], fixed)] += siblings
        fewest = shortcut.fewest_in_family
        n_after = Counter(node.parent for node in nodes)
        families = [
            self._admit(shortcut, siblings)
            for siblings in merged.values()
            if len(siblings) >= fewest and n_after[siblings[0].parent] >= shortcut.fewest_members
        ]
        families = [f for f in families if len(f.nodes) >= fewest and shortcut.pays(f.members)]
        return self._by_limits(shortcut, families) if shortcut.uses_memo else families

    def _by_limits(self, shortcut: BaseShortcut, families: list[Match]) -> list[Match]:
        """Put families that differ only in their limits side by side, the tightest first."""
        ranks: dict[Hashable, int] = {}

        def place(family: Match) -> tuple[float, ...]:
            limits, fixed = shortcut.limits(family.members[0]), shortcut.fixed(family.members[0])
            others = {name: value for name, value in fixed.items() if name not in limits}
            return ranks.setdefault(self._tree.anatomy.key(others), len(ranks)), *limits.values()

        return sorted(families, key=place)

    def _admit(self, shortcut: BaseShortcut, nodes: list[Node]) -> Match:
        family = Match(shortcut, [], [])
        shared = self._shared_objection(shortcut, nodes[0])
        for node in nodes:
            params = self._tree.params(node)
            kind = type(node.estimator)
            reason = shared
            if reason is None and not self._are_valid(kind, params, shortcut.varies):
                reason = "a parameter is not valid"
            reason = reason or shortcut.objection(kind, params)
            if reason is None:
                family.nodes.append(node)
                family.members.append(params)
            else:
                self.declined[node] = ShortcutUse(shortcut.name, reason)
        return family

    def _shared_objection(self, shortcut: BaseShortcut, node: Node) -> str | None:
        params = self._tree.params(node)
        fixed = params.keys() - shortcut.varies
        if unknown := fixed - shortcut.knows:
            return f"it does not know the parameter {min(unknown)}"
        if unknown := node.fit_params.keys() - shortcut.fit_params:
            return f"it does not know the fit argument {min(unknown)}"
        if not self._are_valid(type(node.estimator), params, fixed):
            return "a parameter is not valid"
        return None

    def _are_valid(self, kind: type, params: Params, names: Iterable[str]) -> bool:
        chosen = {name: params[name] for name in names if name in params}
        return self._tree.anatomy.are_valid(kind, chosen)
