"""Finds the families of steps that shortcuts can answer."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

from dcv.core.outcomes import ShortcutUse
from dcv.core.sklearn_private import are_valid_params
from dcv.planning.tree import Tree
from dcv.shortcuts.protocol import BaseShortcut, Params
from dcv.shortcuts.registry import shortcuts_for
from dcv.worker.steps import Node


class Match(NamedTuple):
    """A family of steps, and the shortcut that can answer it."""

    shortcut: BaseShortcut
    nodes: list[Node]
    members: list[Params]


class Matcher:
    """Finds families among nodes, and notes why the other nodes have none."""

    def __init__(self, tree: Tree, exact: bool) -> None:
        self.declined: dict[Node, ShortcutUse] = {}
        self._tree = tree
        self._exact = exact
        self._validity: dict[Hashable, bool] = {}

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
                if isinstance(shortcut, kinds) and (shortcut.exact or not self._exact):
                    found = [f for f in self._gather(shortcut, left) if self._holds(f, objection)]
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

    def _gather(self, shortcut: BaseShortcut, nodes: list[Node]) -> Iterator[Match]:
        if len(nodes) < shortcut.fewest_members:
            return
        alike: dict[Hashable, list[Node]] = defaultdict(list)
        for node in nodes:
            fixed = {k: v for k, v in node.overrides.items() if k not in shortcut.varies}
            alike[node.parent, id(node.estimator), self._tree.anatomy.key(fixed)].append(node)
        # Separate objects, as in a dict of models, may still differ only in what varies.
        merged: dict[Hashable, list[Node]] = defaultdict(list)
        for siblings in alike.values():
            merged[self._fixed_key(shortcut, siblings[0])] += siblings
        for siblings in merged.values():
            if len(siblings) >= shortcut.fewest_members:
                family = self._admit(shortcut, siblings)
                if len(family.nodes) >= shortcut.fewest_members and shortcut.pays(family.members):
                    yield family

    def _fixed_key(self, shortcut: BaseShortcut, node: Node) -> Hashable:
        anatomy = self._tree.anatomy
        fixed = {k: v for k, v in self._tree.params(node).items() if k not in shortcut.varies}
        arguments = tuple((name, id(value)) for name, value in node.fit_params.items())
        return node.parent, anatomy.key(fixed), anatomy.settings_key(node.estimator), arguments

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
        chosen = {name: params[name] for name in sorted(names) if name in params}
        key = (kind, self._tree.anatomy.key(chosen))
        if key not in self._validity:
            self._validity[key] = are_valid_params(kind, chosen)
        return self._validity[key]
