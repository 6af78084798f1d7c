"""What a call asks for: trials, as candidates by splits, on one set of data."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Literal

from dcv.core.outcomes import Part
from dcv.splits.recipes import Splits
from dcv.worker.config import CallerConfig
from dcv.worker.sample import RowSample
from dcv.worker.stopping import Stopping


@dataclass(frozen=True)
class Candidate:
    """An estimator with the parameters to set and the arguments to fit it with."""

    estimator: Any
    params: Mapping[str, Any] = field(default_factory=dict)
    fit_params: Mapping[str, Any] = field(default_factory=dict)  # for all rows
    # Turns the fitted estimator and its fit time into the model that is scored and kept.
    finish: Callable[[Any, float], Any] | None = None
    name: str | None = None  # what the user calls the model
    has_free_seed: bool = False  # the last step's seed is dcv's choice, and not the user's
    # With this, the model is fitted without some training rows, and its last step stops on them.
    stopping: Stopping | None = None
    row_metadata: Any = None  # for all rows: what the choice of those rows must heed


@dataclass(frozen=True)
class Scorer:
    """A named `function(model, X, y, **params)`, which gives a number or a dict of them."""

    name: str
    function: Any
    params: Mapping[str, Any] = field(default_factory=dict)  # for all rows
    lower_is_better: bool = False  # then users are shown minus what it gives
    context: Any = None  # a `Context`, if the study tells the metric more than the targets


@dataclass(frozen=True)
class Request:
    """Candidates to fit on every split, and what to score and keep of each trial."""

    candidates: Sequence[Candidate]
    splits: Splits
    scorers: Sequence[Scorer]
    seed: int
    first_split: int = 0  # the number of splits[0] in its study, for seeds
    parts: tuple[Part, ...] = ("test",)
    raise_fit_errors: bool = False
    # A number stands in for the score, with a warning. None records a failure.
    on_score_error: float | Literal["raise"] | None = None
    keep_models: bool = False
    # Keep held-out responses: those that the scorers use, and those of these methods.
    keep_responses: tuple[str, ...] | None = None
    sample: RowSample | None = None  # of the held-out rows, whose responses intervals need
    statistic: Callable[[Any], Any] | None = None
    # One estimator goes through this many splits in a row, keeping its state.
    carry: int = 1
    # It is one of many in a search, or may be cut short. Its candidates are then run in their
    # order, and each process keeps the steps that they all begin with.
    is_open_ended: bool = False
    # Entered around each fit with (candidate, split, estimator, X, y, fit arguments).
    around_fit: Callable[..., AbstractContextManager[Any]] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.candidates), len(self.splits)

    def kept_methods(self, part: Part) -> tuple[str, ...]:
        """Name the responses to keep. Those on all rows serve only a corrected calibration."""
        kept = () if part == "train" else self.keep_responses or ()
        return tuple(method for method in kept if part == "test" or method == "predict_proba")


@dataclass(frozen=True)
class Fitting:
    """How models may be fitted on partitions. The workers' memory never changes the numbers."""

    epochs: int | None = None
    max_train_rows: int | None = None
    refits: bool = False  # a fit on all rows will follow


@dataclass
class Job:
    """What all the requests of one call have in common. It goes to each worker once."""

    X: Any
    y: Any
    # scikit-learn scores on the very rows that an in-place step has overwritten. So do we, if set.
    mirrors_sklearn: bool = False
    fitting: Fitting = field(default_factory=Fitting)
    config: CallerConfig = field(default_factory=CallerConfig.here)
    memo: dict[Any, Any] = field(default_factory=dict)  # what this process has worked out

    @property
    def must_repeat(self) -> bool:
        """Whether draws from the global generator are to be the same in every run."""
        return self.config.is_seeded

    def let_go(self) -> None:
        """Free the data now. What refers to a job has cycles, which are collected only rarely."""
        self.X = self.y = None
        self.memo.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return Job, (self.X, self.y, self.mirrors_sklearn, self.fitting, self.config)
