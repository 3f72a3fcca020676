"""The selection and SIMD steps by themselves, at sizes around a block."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skmini._core import simd
from skmini.recommender import _lanes
from skmini.recommender._buffers import padded
from skmini.recommender._lanes import TILE, WIDTH
from skmini.recommender._selection import make_shortlist, select_best, sort_best
from tests.reference import recommender_lanes


@numba.njit
def choose(scores, ids, n, k, best):
    size = select_best(scores, ids, n, k, 0.0, best)
    sort_best(best, size)
    return size


PATTERNS = {
    "distinct": lambda rng, n: rng.normal(size=n),
    "tied": lambda rng, n: rng.integers(-1, 3, n),
    "constant": lambda rng, n: np.ones(n),
    "rising": lambda rng, n: np.arange(n),
    # At n = 600 the sample sees only the high scores, and sets its floor too high.
    "misleading": lambda rng, n: rng.random(n) + (np.arange(n) % 16 == 0),
}


@pytest.mark.parametrize("pattern", PATTERNS.values(), ids=PATTERNS)
@pytest.mark.parametrize("n", [0, 1, 15, 16, 17, 33, 100, 600])
def test_selection_equals_sorting(pattern, n):
    rng = np.random.default_rng(n)
    scores, ids = np.full(padded(n), np.inf), rng.permutation(n).astype(np.uint32)
    scores[:n] = pattern(rng, n)
    order = [at for at in np.lexsort((ids, -scores[:n])) if scores[at] > 0]
    for k in (1, 2, 16, 40, n + 1):
        best = make_shortlist(n)
        size = choose(scores, ids, n, k, best)
        assert_array_equal(best.ids[:size], ids[order[:k]])
        assert_array_equal(best.scores[:size], scores[order[:k]])


def use_every_step(steps):
    def use(values, bytes_, rows, packed, lanes, scaled, combined):
        above, below = steps.compare(values, 3, 0.0)
        steps.pack(values, 3, above, packed, 1)
        steps.list_lanes(below, 70, lanes, 2)
        steps.scale(bytes_, 1, -5, scaled, 0)
        steps.prefetch(values, 10**9)
        steps.combine_rows(values.reshape(-1, TILE), rows, values, len(rows), combined, 0)
        return above, below, steps.count_bits(above)

    return use


@pytest.mark.compiled
@pytest.mark.parametrize("has_avx512", sorted({False, simd.HAS_AVX512}))
def test_intrinsics_match_their_stand_ins(has_avx512, monkeypatch):
    monkeypatch.setattr(simd, "HAS_AVX512", has_avx512)
    rng = np.random.default_rng(0)
    inputs = (
        rng.integers(-2, 3, 4 * TILE) / 3,
        np.arange(230, 256, dtype=np.uint8),
        np.array([3, 0]),
    )
    answers = []
    for function in (use_every_step(recommender_lanes), numba.njit(use_every_step(_lanes))):
        packed, lanes, scaled, combined = (np.zeros(2 * WIDTH, t) for t in ("f8", "u4", "i4", "f8"))
        above, below, n_above = function(*inputs, packed, lanes, scaled, combined)
        kept = packed[: 1 + n_above], lanes[: 2 + below.bit_count()]
        answers.append(np.concatenate([[above, below], *kept, scaled, combined]))
    assert_array_equal(*answers)
