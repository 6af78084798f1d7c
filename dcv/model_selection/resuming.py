"""Lets a drop-in call that was never seeded draw the same numbers when it is resumed."""

import functools
import os
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from dcv.core.options import current_options
from dcv.core.seeds import is_globally_seeded
from dcv.worker.config import Shared, is_in_trial, swapping_global_generator

P = ParamSpec("P")
T = TypeVar("T")

_stand_in = np.random.MT19937(0)
_FIRST_STATE = _stand_in.state
_using_stand_in = Shared(lambda: swapping_global_generator(_stand_in))
# For each run folder, where its next call begins. Only a call that ends moves that on, so a
# script draws the same each time it is run, and calls in a loop still differ from each other.
_states: dict[str, Any] = {}


def resumable(function: Callable[P, T]) -> Callable[P, T]:
    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        if is_globally_seeded() or is_in_trial():
            return function(*args, **kwargs)
        store = current_options().store
        if store is None:
            state = np.random.mtrand.get_bit_generator().state
            try:
                return function(*args, **kwargs)
            except BaseException as error:
                if hasattr(error, "store") and state["bit_generator"] == "MT19937":
                    _states[error.store] = state
                raise
        folder = os.path.abspath(store)
        with _using_stand_in:
            _stand_in.state = _states.get(folder, _FIRST_STATE)
            answer = function(*args, **kwargs)
            _states[folder] = _stand_in.state
            return answer

    return call
