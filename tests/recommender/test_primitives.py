"""The selection and SIMD steps by themselves, at sizes around a block."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skmini.recommender._primitives.top_k import (
    list_top_keys,
    make_top_k,
    padded,
    quantize,
    select_best,
    sort_best,
)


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
        best = make_top_k(n)
        size = choose(scores, ids, n, k, best)
        assert_array_equal(best.ids[:size], ids[order[:k]])
        assert_array_equal(best.scores[:size], scores[order[:k]])


@numba.njit
def quantize_and_list(similarities, k, keys, positions):
    for at in range(len(similarities)):
        keys[at] = quantize(similarities[at])
    return list_top_keys(keys, len(similarities), k, positions)


@pytest.mark.parametrize("n", [0, 1, 31, 32, 33, 200])
def test_the_top_keys_hold_the_best_similarities(n):
    rng = np.random.default_rng(n)
    odd = rng.choice([0, 5e-324, 1e-30, 0.5, 0.5 + 1e-12, 1, 7], n)
    similarities = np.where(rng.random(n) < 0.5, odd, rng.random(n) ** 8)
    falling = np.sort(similarities[similarities > 0])[::-1]
    for k in (1, 5, 40, n + 1):
        keys, positions = np.full(padded(n), 9999, np.uint16), np.empty(padded(n), np.uint32)
        listed = positions[: quantize_and_list(similarities, k, keys, positions)]
        last = falling[:k].min(initial=np.inf)
        assert set(listed) >= set(np.flatnonzero(similarities >= last))
        assert_array_equal(listed, np.flatnonzero(keys[:n] >= keys[listed].min(initial=65535)))
        assert np.count_nonzero(keys[listed] > keys[listed].min(initial=65535)) < k
        assert similarities[listed].all()
