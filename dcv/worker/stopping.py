"""Early stopping on validation rows, which are taken from a fit's training rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from dcv.splits.inner import validation_split
from dcv.splits.safe import Pair
from dcv.worker.boosters import FitData, is_boosted, stopper_of

# The last step's node has this among its fit arguments, so that no shortcut takes it.
STOPS = "early_stopping"


@dataclass(frozen=True)
class Stopping:
    """How a model's last step stops, and how many training rows are held out for that."""

    patience: int | None  # None: as the model itself is set to
    size: float  # a share of the rows, or their number
    classifies: bool
    seed: int
    fewest_rows: int = 0  # up to this many, the model trains on them all and does not stop

    def split(self, n_rows: int, y: Any, metadata: np.ndarray | None) -> Pair | None:
        """Divide training rows into those to fit and those to validate on, if any are wanted."""
        if n_rows <= self.fewest_rows:
            return None
        share = self.size if self.size < 1 else self.size / n_rows
        return validation_split(share, n_rows, y, metadata, self.classifies, self.seed)

    @contextmanager
    def on(self, held: FitData, model: Any) -> Iterator[None]:
        """Have the model's next fit stop on these rows, after they have passed its other steps."""
        last, prefix = last_of(model)
        stopper = stopper_of(last)
        assert stopper is not None

        def fit(X: Any, y: Any = None, **params: Any) -> Any:
            del last.fit
            X_held = held.X
            for step in _transformers_of(model):
                X_held = step.transform(X_held)
            own = {name.removeprefix(prefix): value for name, value in held.params.items()}
            stopper.fit(last, FitData(X, y, params), FitData(X_held, held.y, own), self.patience)
            return last

        # The pipeline still runs its own `fit`, with its resamplers, cache and routing.
        last.fit = fit
        try:
            yield
        finally:
            vars(last).pop("fit", None)


def last_of(model: Any) -> tuple[Any, str]:
    """Find the last step of nested pipelines, and the prefix of its parameters."""
    prefix = ""
    while isinstance(model, Pipeline):
        name, model = model.steps[-1]
        prefix += f"{name}__"
    return model, prefix


def _transformers_of(model: Any) -> Iterator[Any]:
    while isinstance(model, Pipeline):
        *earlier, model = (step for _, step in model.steps)
        yield from (step for step in earlier if hasattr(step, "transform"))


def rounds_of(fitted: Any) -> dict[str, Any]:
    """Give what a trial keeps of a model that was stopped: its rounds, and a rate it chose."""
    last = last_of(fitted)[0]
    if not is_boosted(last) or (stopper := stopper_of(last)) is None:
        return {}
    rate = stopper.chosen_rate(last)
    return {"n_rounds": int(stopper.n_rounds(last)), **({"learning_rate": rate} if rate else {})}


def rounds_inside(fitted: Any) -> dict[str, Any]:
    """Give the same of a wrapper that stops its model itself, also as the winner of a search."""
    state = getattr(last_of(fitted)[0], "__dict__", {})
    if "best_estimator_" in state:
        return rounds_inside(state["best_estimator_"])
    return state.get("stopped_rounds_", {})
