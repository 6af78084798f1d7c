"""Lets a drop-in call that was never seeded draw the same numbers when it is resumed."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numpy as np

from dcv.core.options import current_options
from dcv.worker.ambient import Shared, is_in_trial, swapping_global_generator

P = ParamSpec("P")
T = TypeVar("T")

_seeded_for_the_store = Shared(lambda: swapping_global_generator(np.random.MT19937(0)))


def resumable(function: Callable[P, T]) -> Callable[P, T]:
    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        # `np.random.seed` clears the generator's seed sequence.
        was_seeded = np.random.get_bit_generator().seed_seq is None
        if was_seeded or current_options().store is None or is_in_trial():
            return function(*args, **kwargs)
        with _seeded_for_the_store:
            return function(*args, **kwargs)

    return call
