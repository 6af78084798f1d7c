"""The parameter of a search that counts trees, rounds or epochs, where one fit scores them all."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dcv.shortcuts.registry import shortcuts_for
from dcv.strategies.protocol import Params
from dcv.strategies.space import Space

# With k times the rounds, the best learning rate is lower by about k to this power.
_RATE_EXPONENT = 0.75


@dataclass(frozen=True)
class Sizes:
    """The sizes that a space allows, and how to carry a good setting to a larger size."""

    space: Space
    name: str
    averages: bool  # as a forest does; otherwise each round builds on the last
    rate: str | None = None  # the learning rate, if the space has it

    @classmethod
    def find(cls, space: Space, kind: type, prefix: str) -> "Sizes | None":
        """Find the size of a last step of this class, whose parameters have this prefix."""
        rates = [prefix + name for name in ("learning_rate", "eta")]
        rate = next(filter(space.is_numeric, rates), None)
        for shortcut in shortcuts_for(kind):
            for name in filter(
                space.is_numeric, (prefix + each for each in sorted(shortcut.sizes))
            ):
                return cls(space, name, shortcut.averages, rate)
        return None

    @property
    def largest(self) -> int:
        return self.nearest(np.inf)

    def nearest(self, size: float) -> int:
        """Give the nearest size that the space allows, but not 0."""
        found = (int(self.space.nearest(self.name, max(size, 2**power))) for power in range(32))
        return next((each for each in found if each > 0), 1)

    def up_to(self, size: float, shares: tuple[float, ...]) -> list[int]:
        """Give the allowed sizes nearest to these shares of a size, ascending."""
        size = min(size, self.largest)
        return sorted({self.nearest(size * share) for share in shares})

    def carried(self, params: Params, size: int) -> dict[str, Any]:
        """Give the other parameters for a model like this one, but of another size."""
        others = {name: value for name, value in params.items() if name != self.name}
        if self.rate is not None and size > params[self.name]:
            rate = params[self.rate] * (params[self.name] / size) ** _RATE_EXPONENT
            others[self.rate] = self.space.nearest(self.rate, rate)
        return others

    def promise(self, sizes: list[int], gains: np.ndarray) -> float:
        """Judge a setting by its scores at these ascending sizes."""
        if not self.averages or len(sizes) < 2 or not np.isfinite(gains).all():
            return float(np.max(gains, initial=-np.inf, where=np.isfinite(gains)))
        # An average's excess loss falls as one over its size, and few trees would otherwise favour
        # the settings whose trees are smooth.
        # Some losses, such as log loss, fall faster at first, so the least slope counts.
        slope = np.min((gains[-1] - gains[:-1]) / (1 / np.array(sizes[:-1]) - 1 / sizes[-1]))
        return float(gains[-1] + max(slope, 0) * (1 / sizes[-1] - 1 / self.largest))
