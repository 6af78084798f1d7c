"""Trials that each go through every partition, with a share of the candidates and splits."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from dcv.core.outcomes import Outcomes, Status
from dcv.partitions.capacity import Capacity, give_back_memory
from dcv.partitions.passes import Errand, run_errands
from dcv.partitions.scoresheet import Scoresheet
from dcv.partitions.scoring import Fits, Scoring
from dcv.partitions.source import Source
from dcv.scheduler.session import Session

# Takes the source, some candidates, positions of splits, and a table for their failures.
MakeFits = Callable[[Source, range, range, Outcomes], Fits]
Lane = tuple[range, range]

_MOST_MODELS = 256
_BYTES_TO_RANK_A_ROW = 70


def plan_lanes(
    source: Source, scoring: Scoring, shape: tuple[int, int], n_test: float, capacity: Capacity
) -> list[Lane]:
    """As few as fill the workers and fit their memory, since each reads the whole table."""
    most = _MOST_MODELS
    if not scoring.is_mergeable:
        sizes = [n_test if part == "test" else source.n_rows for part in scoring.request.parts]
        labels = np.zeros(source.empty["y"].shape[1:]) if source.classes is None else source.classes
        n_numbers = labels.size + (scoring.weights is not None)
        each = (8 * n_numbers + labels.itemsize) * sum(sizes)
        fixed = max(_BYTES_TO_RANK_A_ROW * max(sizes), 2 * source.n_bytes.max())
        name = scoring.readings[scoring.forms.index(None)].name or "The metric"
        capacity.require(
            fixed + each,
            f"{name} needs the predictions of {max(sizes):,.0f} rows together, which",
            "Use larger workers, more folds, or a metric that is a sum, such as log_loss or mae.",
        )
        most = min(most, int((capacity.room - fixed) // each))
    n_candidates, n_splits = shape
    height = min(most, math.ceil(n_candidates / max(1, capacity.n_slots // n_splits)))
    width = max(1, min(most // height, math.ceil(n_splits / capacity.n_slots)))
    return list(product(runs(n_candidates, height), runs(n_splits, width)))


def runs(count: int, length: int) -> list[range]:
    return [range(count)[start : start + length] for start in range(0, count, length)]


def run_lanes(
    session: Session,
    scoring: Scoring,
    numbers: range,
    lanes: Sequence[Lane],
    make_fits: MakeFits,
    code: Any = (),
) -> Outcomes:
    work = partial(_run_lane, scoring, numbers, lanes, make_fits)
    code = [code, [reading.scorer for reading in (*scoring.readings, *scoring.statistics)]]
    ran = run_errands(session, "stream", Errand(work, code), range(len(lanes)))
    out = Outcomes(lanes[-1][0].stop, len(numbers))
    for stop, (candidates, splits) in enumerate(lanes):
        own = Outcomes(len(candidates), len(splits))
        if ran.status[0, stop] == Status.OK:
            vars(own).update(ran.kept["statistic"][0, stop])
            own.fractional = set(own.fractional)
        else:
            own.status[:] = ran.status[0, stop]
            lost = next(failure for failure, cells in ran.failures.items() if (0, stop) in cells)
            own.failures[lost] = list(np.ndindex(own.shape))
        out.paste(own, candidates, splits.start)
    return out


def _run_lane(
    scoring: Scoring,
    numbers: range,
    lanes: Sequence[Lane],
    make_fits: MakeFits,
    source: Source,
    stop: int,
) -> Any:
    candidates, splits = lanes[stop]
    out = Outcomes(len(candidates), len(splits))
    out.status[:] = Status.OK
    fits = make_fits(source, candidates, splits, out)
    start = time.perf_counter()
    sheet = Scoresheet(scoring, fits, numbers[splits.start : splits.stop])
    for number in source.occupied if scoring.readings and scoring.request.parts else ():
        sheet.add(source.read(number, scoring.roles))
        give_back_memory()
    sheet.finish(out, out.status == Status.OK)
    out.score_time[:] = (time.perf_counter() - start) / out.status.size
    # In the forms that a run folder keeps.
    warned = {(row, replace(each, warning=None)): n for (row, each), n in out.warnings.items()}
    return {**vars(out), "warnings": warned, "fractional": sorted(out.fractional)}
