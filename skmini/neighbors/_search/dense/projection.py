"""Projects wide 16-bit points onto a few principal directions, in a way that stretches no distance.

The sample that it is fitted on affects speed alone: the bound is computed from the integer matrix.
"""

import math
from functools import cache

import numpy as np
from scipy import linalg
from threadpoolctl import ThreadpoolController

from skmini._core.jit import integer_dot as tiles
from skmini._core.jit import kernel, unsigned
from skmini._core.jit.integer_dot import BYTE_LIMIT, HAS_BYTE_PRODUCTS, TILE_QUERIES, TILE_ROWS
from skmini._core.jit.vector import WIDTH
from skmini._core.locks import Lock
from skmini._core.memory import aligned, as_readonly
from skmini.neighbors._primitives.rows import first_indices
from skmini.neighbors._search.dense.points import Points
from skmini.neighbors._search.dense.quantized_scan import scan_cost, tile_scores
from skmini.neighbors._search.dense.quantizer import RADIUS, Quantizer

_UNIT = RADIUS - 1000  # the length of a direction before it is rounded
_MOST_DIRECTIONS = 1024
_CLIPPED_SHARE = 1e-3  # of the coordinates: losing the ends buys finer steps for the rest
_FEWEST_ROWS, _FEWEST_COLUMNS = 1024, 48
_MOST_COLUMNS = 1 << 15  # so that no image is beyond RADIUS
_PROBE_QUERIES, _USUAL_K = 48, 10
_BLAS_LOCK = Lock()  # the limit on its threads is the whole process's, and must be undone in order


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
        self._scale = np.float32(BYTE_LIMIT / _clipping_point(sample))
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


def fit_projection(
    points: Points, quantizer: Quantizer, rival_cost: float
) -> tuple[Quantizer, Projection] | None:
    """Return the quantizer, centred anew, and the projection that makes a cascade quickest.

    Return None if that would not clearly beat a filter that takes `rival_cost` nanoseconds a query.
    """
    n_rows, n_columns = len(points.active), len(quantizer.centre)
    if not suits_cascade(n_rows, n_columns, rival_cost):
        return None
    n_held = min(max(n_rows // (4 * _USUAL_K), 256), 4096)
    drawn = points.sample(min(n_rows // 12, 8192) + 256 + n_held)
    sample, norms = quantizer.empty_rows(len(drawn)), np.empty(len(drawn))
    order = np.random.default_rng(0).permutation(first_indices(len(drawn)))
    quantizer.round_rows(drawn, order, sample, norms)
    sample = sample[:, :n_columns].astype(np.float32)
    sample -= (mean := sample.mean(axis=0))
    # After a call, BLAS's idle threads would spin for longer than the rest of the fit takes.
    with _BLAS_LOCK, _blas().limit(limits=1):
        held, directions = sample[:n_held], _principal_directions(sample[n_held:], n_rows)
        cost, width = _best_width(held, directions, n_rows)
        if cost > 0.8 * rival_cost:
            return None
        projection = Projection(directions[:, :width] if width < n_columns else None, held[:256])
    centre = quantizer.centre + mean.astype(np.float64) / quantizer.scale
    return Quantizer(centre, quantizer.scale), projection


def suits_cascade(n_rows: int, n_columns: int, rival_cost: float) -> bool:
    """Tell whether a cascade could repay its building, against a filter of this cost a query."""
    is_large = n_rows >= _FEWEST_ROWS and _FEWEST_COLUMNS <= n_columns <= _MOST_COLUMNS
    return is_large and rival_cost >= 4000 + 24 * n_columns


def pair_cost(n_columns: int) -> float:
    """Return about how many nanoseconds the fine stage takes for each row that reaches it."""
    return 8 + scan_cost(4, n_columns, False)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _best_width(held: np.ndarray, directions: np.ndarray, n_rows: int) -> tuple[float, int]:
    """Return a query's least cost in nanoseconds, and the number of directions that gives it.

    Some of the held-out rows search the others, to count those that would pass the coarse stage.
    """
    n_columns = held.shape[1]
    squares = _squares_from_first(held)
    nearest = np.sqrt(np.partition(squares, 1, axis=1)[:, 1:2].clip(0))  # the nearest is itself
    # The nearest in the sample stands for the k-th among 4 * k times as many rows. More pass early
    # in a scan, when limits are high, and the count grows as about the root of any further rows.
    weight = 2 * math.sqrt(n_rows * 4 * _USUAL_K * len(held)) / squares.size

    def cost(width: int, squares: np.ndarray, clip: float) -> tuple[float, int]:
        error = clip / BYTE_LIMIT * math.sqrt(width / 3)
        n_passed = weight * (np.count_nonzero(squares <= (nearest + error) ** 2) - len(squares))
        coarse_cost = scan_cost(n_rows, width, HAS_BYTE_PRODUCTS) + n_rows / 40
        coarse_cost += scan_cost(5 * width, n_columns, False) * (width < n_columns)  # to project
        return coarse_cost + n_passed * pair_cost(n_columns), width

    best = cost(n_columns, squares, _clipping_point(held[:64]))
    partial, width, energy = np.zeros_like(squares), 0, 0.0
    while (stop := width + (16 if width < 128 else 32)) < min(directions.shape[1] + 1, n_columns):
        if scan_cost(n_rows, stop, HAS_BYTE_PRODUCTS) > best[0]:
            break
        coordinates, width = held @ directions[:, width:stop], stop
        partial += _squares_from_first(coordinates)
        energy += float(np.vdot(coordinates, coordinates)) / len(held)
        best = min(best, cost(width, partial, 3.3 * math.sqrt(energy / width)))
    return best


def _squares_from_first(rows: np.ndarray) -> np.ndarray:
    """Return rough squared distances from the first few rows to all of them."""
    norms = np.einsum("ij,ij->i", rows, rows)
    return -2 * rows[:_PROBE_QUERIES] @ rows.T + norms + norms[:_PROBE_QUERIES, None]


def _clipping_point(sample: np.ndarray) -> float:
    """Return a magnitude that few of a sample's coordinates exceed."""
    sizes = np.abs(sample).ravel()
    rank = int(len(sizes) * (1 - _CLIPPED_SHARE))
    return max(float(np.partition(sizes, rank)[rank]), 1.0)


def _principal_directions(sample: np.ndarray, n_rows: int) -> np.ndarray:
    """Return orthonormal columns along which a centred sample varies most, in falling order.

    There are as many as can be found in about the time that it takes to copy `n_rows` rows.
    """
    count = min(int(1.5 * math.sqrt(n_rows)), _MOST_DIRECTIONS, len(sample))
    if (n_columns := sample.shape[1]) > 4 * count:
        # One step of power iteration from some of the rows, and then the axes within that span.
        span, _ = linalg.qr(sample.T @ (sample @ sample[:count].T), mode="economic")
        within = sample @ span
        return span @ _eigenvectors(within.T @ within)
    scatter = sample.T @ sample
    if 4 * count >= 3 * n_columns:
        return _eigenvectors(scatter)
    span, _ = linalg.qr(scatter @ sample[:count].T, mode="economic")  # the same, in fewer products
    return span @ _eigenvectors(span.T @ scatter @ span)


def _eigenvectors(scatter: np.ndarray) -> np.ndarray:
    # Unlike NumPy, SciPy stays in float32.
    return linalg.eigh(scatter, driver="evd")[1][:, ::-1].copy()
