"""Scores a model that learns nothing on many splits in a row, without a trial's fixed costs."""

import time

import numpy as np

from dcv.core.outcomes import Outcomes
from dcv.data.rows import take
from dcv.worker.dice import TrialSeeder
from dcv.worker.families import Family
from dcv.worker.plan import Plan, Unit
from dcv.worker.request import Job

_MOST_SECONDS = 0.2  # scorers that take longer gain nothing, and are better spread
_DRAWS = "each trial needs random numbers of its own"


def answer_without_fits(job: Job, plan: Plan, unit: Unit, numbers: range) -> Outcomes:
    family = Family(job, plan, unit, len(numbers))
    answered = np.zeros(family.out.shape, bool)
    with TrialSeeder() as dice:
        dice.seed_globally(())
        for column, rows in enumerate(plan.request.splits.test_rows(numbers)):
            if _DRAWS in job.memo or time.perf_counter() > family.started + _MOST_SECONDS:
                break
            for reading in family.route.readings:
                X, y = take(job.X, rows), take(job.y, rows)
                family.card.ask(reading, "test", (0, column), family.like, X, y, rows)
            answered[0, column] = True
    if dice.used_rng:
        job.memo[_DRAWS] = True
        answered[:] = False
    return family.close(answered, _DRAWS if _DRAWS in job.memo else "each score takes long", ())
