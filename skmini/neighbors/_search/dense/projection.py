"""Projects wide 16-bit points onto a few principal directions, in a way that stretches no distance.

The sample that it is fitted on affects speed alone: the bound is computed from the integer matrix.
"""

import math

import numpy as np
from scipy import linalg

from skmini._core.jit import integer_dot as tiles
from skmini._core.jit import kernel, unsigned
from skmini._core.jit.integer_dot import BYTE_LIMIT, TILE_QUERIES, TILE_ROWS
from skmini._core.jit.vector import WIDTH
from skmini._core.memory import aligned, as_readonly
from skmini.neighbors._primitives.rows import first_indices
from skmini.neighbors._search.dense.quantized_scan import tile_scores
from skmini.neighbors._search.dense.quantizer import RADIUS, Quantizer

_UNIT = RADIUS - 1000  # the length of a direction before it is rounded
_MOST_DIRECTIONS = 1024
_CLIPPED_SHARE = 1e-3  # of the coordinates: losing the ends buys finer steps for the rest


class Projection:
    """Maps a 16-bit point x to clip(g P x), which is within the range of a byte.

    P has integer rows that are nearly orthogonal, or is the identity. No vector is stretched by
    more than the root of the largest absolute row sum of P P', by Gershgorin's theorem, and none at
    all by clipping. So a distance grows by at most the factor `gain`.
    """

    def __init__(self, directions: np.ndarray | None, sample: np.ndarray) -> None:
        """`directions` are orthonormal columns, or None to keep the columns of `sample`."""
        self._words, stretch, self.n_columns = None, 1.0, sample.shape[1]
        if directions is not None:
            # A cosine transform evens out the variances, so that one scale suits every column.
            self.n_columns = size = directions.shape[1]
            angles = np.outer(*[np.arange(size, dtype=np.float32) + 0.5] * 2) * (math.pi / size)
            matrix = np.rint(np.cos(angles) @ directions.T * (_UNIT * math.sqrt(2 / size)))
            sample, matrix = sample @ matrix.T, as_readonly(matrix, np.float64)
            stretch = math.sqrt(np.abs(matrix @ matrix.T).sum(axis=1).max())
            plain = Quantizer(np.zeros(matrix.shape[1]), 1.0)
            self._words = aligned(*plain.layout(size, TILE_ROWS))
            plain.rows(matrix, first_indices(size), self._words)
        self._scale = np.float32(BYTE_LIMIT / clipping_point(sample))
        self.gain = stretch * float(self._scale) * (1 + 1e-9)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Return the float32 images, each coordinate within 1e-4, of points from `round_rows`."""
        if self._words is not None:
            n_points, width = len(points), len(self._words) * TILE_ROWS
            products = np.empty((n_points + TILE_QUERIES, width), np.int32)
            panel = np.zeros((1, self._words.shape[1], WIDTH), np.int32)
            _multiply(
                self._words, np.zeros(width, np.int32), points.view(np.int32), panel, products
            )
            points = products[:n_points]
        images = np.multiply(points[:, : self.n_columns], self._scale, dtype=np.float32)
        return as_readonly(images.clip(-BYTE_LIMIT, BYTE_LIMIT, out=images))


@kernel
def _multiply(
    matrix: np.ndarray, zeros: np.ndarray, points: np.ndarray, panel: np.ndarray, out: np.ndarray
) -> None:
    """Write each point's products with a matrix's rows, by scoring the points as queries."""
    for first in range(0, len(points), TILE_QUERIES):
        for word in range(matrix.shape[1]):
            for slot in range(TILE_QUERIES):
                panel[0, word, slot] = points[unsigned(min(first + slot, len(points) - 1)), word]
        for block in range(len(matrix)):
            tile = tile_scores(matrix, zeros, block, panel, 0)
            tiles.store_sums(out, first * len(zeros) + block * TILE_ROWS, len(zeros), tile)


def clipping_point(sample: np.ndarray) -> float:
    """Return a magnitude that few of a sample's coordinates exceed."""
    sizes = np.abs(sample).ravel()
    rank = int(len(sizes) * (1 - _CLIPPED_SHARE))
    return max(float(np.partition(sizes, rank)[rank]), 1.0)


def principal_directions(sample: np.ndarray, n_rows: int) -> np.ndarray:
    """Return orthonormal columns along which a centred sample varies most, in falling order.

    There are as many as can be found in about the time that it takes to copy `n_rows` rows.
    """
    count = min(int(1.5 * math.sqrt(n_rows)), _MOST_DIRECTIONS, len(sample))
    if 4 * count >= 3 * sample.shape[1]:
        return _principal_axes(sample)
    # One step of power iteration from some of the rows, and then the axes within that span.
    span, _ = linalg.qr(sample.T @ (sample @ sample[:count].T), mode="economic")
    return span @ _principal_axes(sample @ span)


def _principal_axes(sample: np.ndarray) -> np.ndarray:
    # Unlike NumPy, SciPy stays in float32.
    return linalg.eigh(sample.T @ sample, driver="evd")[1][:, ::-1].copy()
