"""Scores the responses that trials have kept, as the trials themselves would have."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from dcv.core.outcomes import Outcomes, Status
from dcv.core.sklearn_private import scorer_parts
from dcv.metrics import block_metric
from dcv.splits.recipes import Layout
from dcv.worker.request import Job, Request, Scorer
from dcv.worker.scoring import ResponseBlock, ScoreWriter
from dcv.worker.steps import ScorerUse
from dcv.worker.trial import as_block


def uses_of_responses(scorers: Sequence[Scorer]) -> list[ScorerUse]:
    """Describe those scorers that read nothing of a model but its responses."""
    uses = []
    for scorer in scorers:
        if parts := scorer_parts(scorer.function):
            only_weights = scorer.params.keys() <= {"sample_weight"}
            metric = block_metric(scorer.function) if only_weights else None
            described = scorer.name, scorer.function, scorer.params
            uses.append(ScorerUse(*described, "responses", parts.methods, metric))
    return uses


def score_kept(
    job: Job, request: Request, table: Outcomes, rows_of: Callable[[int], np.ndarray]
) -> None:
    """Write into a table the scores of its kept responses. `rows_of` gives a split's test rows."""
    uses, request = uses_of_responses(request.scorers), replace(request, keep_responses=None)
    is_fitted = table.status == Status.OK
    with job.config.applied():
        for split in np.flatnonzero(is_fitted.any(axis=0)).tolist():
            scores, layout = Outcomes(table.shape[0], 1), Layout(rows_of(split)[None])
            writer = ScoreWriter(job, request, scores, split)
            for row in np.flatnonzero(is_fitted[:, split]).tolist():
                kept = table.kept["responses"][row, split]
                if kept is not None and kept.by_method:
                    blocks = {method: as_block(each) for method, each in kept.by_method.items()}
                    given = ResponseBlock("test", [row], layout, None, blocks, kept.classes, None)
                    writer.score(uses, given)
            table.add_scores(scores, split)
