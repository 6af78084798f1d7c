"""A search space in scikit-learn's forms: a dict of lists and distributions, or a list of dicts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid, ParameterSampler

from dcv.strategies.protocol import Params


class Space:
    """A checked search space. `parts` holds its dicts; `drawn` names its distributions."""

    def __init__(self, space: Any) -> None:
        self.parts: list[Params] = list(space) if isinstance(space, list | tuple) else [space]
        if not self.parts or not all(isinstance(part, Mapping) for part in self.parts):
            raise TypeError(
                f"space must be a dict of values to try, or a list of such dicts; got {space!r}."
            )
        self.drawn = [k for part in self.parts for k, v in part.items() if hasattr(v, "rvs")]
        for name, values in (item for part in self.parts for item in part.items()):
            is_list = isinstance(values, Sequence | np.ndarray) and not isinstance(values, str)
            if not hasattr(values, "rvs") and not (is_list and len(values)):
                raise ValueError(
                    f"space[{name!r}] must be a distribution or a list with a value in it; "
                    f"got {values!r}."
                )

    def grid(self) -> list[Params]:
        """List every combination, as `GridSearchCV` would."""
        if self.drawn:
            raise ValueError(
                f"space[{self.drawn[0]!r}] is a distribution, which has no grid. List its values, "
                "or use strategy='random' or 'bayes'."
            )
        return list(ParameterGrid(self.parts))

    def at_most(self, n: int) -> int:
        """Limit a number of candidates to the size of the grid, if there is one."""
        return n if self.drawn else min(n, len(ParameterGrid(self.parts)))

    def sample(self, n: int, seed: int) -> list[Params]:
        """Draw the candidates that `RandomizedSearchCV` would try with this seed."""
        return list(ParameterSampler(self.parts, self.at_most(n), random_state=seed))
