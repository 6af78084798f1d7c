"""Whether a study keeps its held-out responses without being asked to."""

from collections.abc import Sequence

from dcv.core.options import current_options
from dcv.core.sklearn_private import scorer_parts
from dcv.metrics import Metric, block_metric
from dcv.results.record import Record

_MOST_ROWS, _MOST_TRIALS = 2**20, 2**15  # over all candidates
_MOST_TRIALS_BESIDE_FOLDS = 2**13  # whose own scores can show a winner's luck nearly as well
_MOST_ROWS_OF_A_HOLDOUT = 2**25  # it has no other source for an interval


def are_worth_keeping(
    record: Record, metrics: Sequence[Metric], n_candidates: int, has_target: bool
) -> bool:
    design = record.design
    n_trials = n_candidates * design.n_splits
    if design.kind == "holdout":
        return n_trials * design.test_size <= _MOST_ROWS_OF_A_HOLDOUT
    if n_trials > _MOST_TRIALS or n_trials * design.test_size > _MOST_ROWS:
        return False
    by_block = [block_metric(metric.scorer) for metric in metrics]
    is_mean = [each is not None and each.row_kernel is not None for each in by_block]
    if record.call == "bootstrap":
        return any(is_mean) and bool({"632", "632+"} & {*record.estimates})
    if design.kind == "folds" and any(measure.is_binary_f1 for measure in record.measures):
        return True  # its interval reads how many rows were predicted positive
    if design.in_time:  # to see whether errors come in runs
        return has_target and any(by_block)
    # A later, larger study can reuse only the stored trials that have them.
    may_have_rivals = n_candidates > 1 or current_options().store is not None
    if design.repeat_size:
        shows_luck = is_mean[0] and n_trials <= _MOST_TRIALS_BESIDE_FOLDS
    else:  # where splits overlap, only their rows can show the luck of a winner
        shows_luck = bool(scorer_parts(metrics[0].scorer))
    return shows_luck and may_have_rivals and not record.is_adaptive
