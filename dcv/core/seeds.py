"""Seeds come from ids, never from the order or the place in which trials run."""

import hashlib

import numpy as np


def derive_seed(*ids: object) -> int:
    """A 32-bit seed that depends on these integers or strings alone."""
    return _digest(",".join(map(str, ids)).encode())


def is_globally_seeded() -> bool:
    """Whether anyone has called `np.random.seed`, which clears the generator's seed sequence."""
    return np.random.mtrand.get_bit_generator().seed_seq is None


def peek_global_seed() -> int:
    """A seed that follows `np.random.seed`, without drawing from numpy's global generator."""
    state = np.random.get_state(legacy=False)["state"]
    return _digest(b"".join(np.asarray(part).tobytes() for part in _numbers(state)))


def _numbers(state: dict) -> list:
    # Generators other than the Mersenne Twister hold integers too large for an array.
    return [part if isinstance(part, np.ndarray) else str(part) for part in state.values()]


def _digest(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=4).digest(), "little")
