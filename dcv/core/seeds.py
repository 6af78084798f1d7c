"""Seeds come from ids, never from the order or the place in which trials run."""

import hashlib
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone

from dcv.core.anatomy import is_estimator
from dcv.core.cloning import rebuilt, with_params


def derive_seed(*ids: object) -> int:
    """Make a 32-bit seed that depends on these integers or strings alone."""
    return _digest(",".join(map(str, ids)).encode())


def is_globally_seeded() -> bool:
    """Whether anyone has called `np.random.seed`, which clears the generator's seed sequence."""
    return np.random.mtrand.get_bit_generator().seed_seq is None


def peek_global_seed() -> int:
    """Make a seed that follows `np.random.seed`, without drawing from numpy's global generator."""
    state = np.random.get_state(legacy=False)["state"]
    # Generators other than the Mersenne Twister hold integers too large for an array.
    parts = (part if isinstance(part, np.ndarray) else str(part) for part in state.values())
    return _digest(b"".join(np.asarray(part).tobytes() for part in parts))


def _digest(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=4).digest(), "little")


def checked_seed(random_state: Any) -> int:
    if random_state is None:
        return int(np.random.default_rng().integers(2**32))
    if not isinstance(random_state, Integral) or not 0 <= int(random_state) < 2**32:
        raise ValueError(
            f"random_state must be None or a whole number from 0 to 2**32 - 1; "
            f"got {random_state!r}, which is neither."
        )
    return int(random_state)


def takes_seed(params: dict[str, Any]) -> bool:
    """Whether an estimator with these parameters has no seed, and can be given one."""
    # Folds that are not shuffled refuse a seed, and their owner would pass it on.
    has_plain_folds = "cv" in params and params.get("shuffle") is False
    return params.get("random_state", 0) is None and not has_plain_folds


def seeded(thing: Any, seed: int, path: str = "") -> Any:
    """Copy `thing`, with a seed for each `random_state` that is None, at any depth.

    The seed depends on the place alone, so that equal steps of different models stay equal.
    """

    def change(part: Any, path: str) -> Any:
        if is_estimator(part):
            is_unseeded = takes_seed(part.get_params(deep=False))
            return with_params(part, {"random_state": seed_at(seed, path)} if is_unseeded else {})
        if getattr(part, "random_state", 0) is None and getattr(part, "shuffle", True):
            part = clone(part, safe=False)
            part.random_state = seed_at(seed, path)
        return part

    return rebuilt(thing, change, path)


def seed_at(seed: int, path: str) -> int:
    # Some libraries take a seed as a signed 32-bit number.
    return (derive_seed(seed, path) if path else seed) % 2**31
