"""Two ways to invert gram + alpha * I for a stack of matrices and a list of alphas.

Vectors are (splits, alphas, any number, size); matrices are (splits, size, size).
"""

import numpy as np

EPSILON = float(np.finfo(float).eps)
# An eigendecomposition, with what follows it, costs about as much as this many inversions.
_INVERSIONS_PER_SPECTRUM = 3


def times(vectors: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    rows = vectors.reshape(len(vectors), -1, vectors.shape[-1])
    return (rows @ matrices).reshape(vectors.shape)


def dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", left, right)


class Inverses:
    """One for each alpha."""

    def __init__(self, gram: np.ndarray, alphas: np.ndarray) -> None:
        size = gram.shape[-1]
        diagonal = gram.diagonal(0, 1, 2)[:, None] + alphas[:, None]
        scale = np.where(diagonal > 0, diagonal, np.nan) ** -0.5
        scales = scale[..., None] * scale[..., None, :]
        unit = gram[:, None] * scales
        # The nudge keeps one singular matrix from failing the whole stack.
        unit.reshape(*diagonal.shape[:2], -1)[..., :: size + 1] = 1 + 4 * EPSILON
        self._inverses = np.linalg.inv(unit)
        self._inverses *= scales
        self.trace = np.abs(self._inverses.diagonal(0, 2, 3)).sum(axis=-1)

    def apply(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self._inverses

    def gain(self, rows: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """The mean square that independent `noise` on the right-hand side adds to predictions.

        `rows` holds the mean products of the rows predicted; `noise` holds variances.
        """
        return dots(dots(times(self._inverses, rows), self._inverses), noise[:, None])


class Spectrum:
    """One eigendecomposition for all alphas. It answers as `Inverses` does."""

    def __init__(self, gram: np.ndarray, alphas: np.ndarray) -> None:
        is_finite = np.isfinite(gram).all(axis=(1, 2), keepdims=True)
        values, self._vectors = np.linalg.eigh(np.where(is_finite, gram, 0))
        self._transposed = self._vectors.swapaxes(1, 2)
        self._factors = 1 / (values[:, None] + alphas[:, None])
        self.trace = np.abs(self._factors).sum(axis=-1)

    def apply(self, vectors: np.ndarray) -> np.ndarray:
        return times(times(vectors, self._vectors) * self._factors[:, :, None], self._transposed)

    def gain(self, rows: np.ndarray, noise: np.ndarray) -> np.ndarray:
        pairs = self._transposed @ rows @ self._vectors
        pairs *= (self._transposed * noise[:, None]) @ self._vectors
        return dots(self._factors @ pairs, self._factors)


def invert(gram: np.ndarray, alphas: np.ndarray) -> Inverses | Spectrum:
    return (Inverses if len(alphas) < _INVERSIONS_PER_SPECTRUM else Spectrum)(gram, alphas)


def cost_of_inverting(size: float, n_alphas: int) -> float:
    """In the unit of `cost_of_sums`."""
    return 6 * size**3 * min(n_alphas, _INVERSIONS_PER_SPECTRUM)
