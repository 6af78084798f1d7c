"""One split into training and test rows."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator, StratifiedShuffleSplit
from sklearn.utils import check_random_state, check_scalar

from dcv.core.sklearn_private import num_samples
from dcv.data.labels import class_codes, label_codes
from dcv.splits.balanced_groups import balanced_sample


class Holdout(BaseCrossValidator):
    """Set a random part of the rows aside for testing; whole groups, when given `groups`.

    Without groups it picks the rows that `train_test_split` picks for the same seed.

    Parameters
    ----------
    test_size : float or int
        The share (rounded up) or number of rows to test on; of groups, when given `groups`.
    random_state : int, RandomState or None
        Seeds the choice.
    stratify : bool
        Keep the shares of the classes of `y` on both sides, as nearly as whole groups allow.

    Examples
    --------
    >>> train, test = next(Holdout(0.25).split(range(8), groups=list("aabbccdd")))
    >>> train.tolist(), test.tolist()
    ([0, 1, 2, 3, 6, 7], [4, 5])
    """

    __metadata_request__split = {"groups": True}  # noqa: RUF012

    def __init__(self, test_size: float = 0.2, random_state: Any = 0, *, stratify: bool = False):
        is_count = isinstance(test_size, int | np.integer) and not isinstance(test_size, bool)
        is_share = isinstance(test_size, float | np.floating) and test_size < 1
        if not (is_count or is_share) or test_size <= 0:
            raise ValueError(
                "test_size must be a share between 0 and 1, or a count of at least 1; "
                f"got {test_size!r}."
            )
        self.test_size = test_size
        self.random_state = random_state
        self.stratify = check_scalar(stratify, "stratify", (bool, np.bool_))

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return 1

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the sorted training rows and test rows, once."""
        n_rows, random = num_samples(X), check_random_state(self.random_state)
        units = np.arange(n_rows) if groups is None else label_codes(groups, n_rows, "groups")
        n_units = int(units.max()) + 1 if n_rows else 0
        n_test = self._n_test(n_units, "rows" if groups is None else "groups")
        if not self.stratify:
            chosen = random.permutation(n_units)[:n_test]
        elif groups is None:
            splitter = StratifiedShuffleSplit(1, test_size=n_test, random_state=random)
            _, chosen = next(splitter.split(units, class_codes(y, n_rows)))
        else:
            chosen = balanced_sample(units, class_codes(y, n_rows), n_test, random)
        is_chosen = np.zeros(n_units, bool)
        is_chosen[chosen] = True
        tested = is_chosen if groups is None else is_chosen[units]
        yield np.flatnonzero(~tested), np.flatnonzero(tested)

    def _n_test(self, n_units: int, units: str) -> int:
        size = self.test_size
        n_test = math.ceil(size if size >= 1 else size * n_units)
        if n_test >= n_units:
            raise ValueError(f"test_size={size} leaves none of the {n_units} {units} to train on.")
        return n_test
