"""Standard errors by which a strategy can drop candidates before they have all their splits."""

from collections.abc import Sequence

import numpy as np

from dcv.results.view import MetricScores
from dcv.strategies.protocol import Errors


def paired_errors(
    metric: MetricScores, candidates: Sequence[int], leader: int, splits: range
) -> Errors:
    """Give the errors of the candidates' gaps to the leader, from the rows of these splits."""
    return Errors(np.full(len(candidates), np.nan), np.nan)
