"""The selection and SIMD steps by themselves, at sizes around a block."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skmini._core.jit import arrays as _lanes
from skmini._core.jit import ir as simd
from skmini._core.jit.arrays import WIDTH
from skmini.recommender._primitives.padding import padded
from skmini.recommender._primitives.quantized import grade, list_top_grades
from skmini.recommender._primitives.top_k import make_shortlist, select_best, sort_best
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


@numba.njit
def grade_and_list(similarities, k, grades, positions):
    for at in range(len(similarities)):
        grades[at] = grade(similarities[at])
    return list_top_grades(grades, len(similarities), k, positions)


@pytest.mark.parametrize("n", [0, 1, 31, 32, 33, 200])
def test_the_top_grades_hold_the_best_similarities(n):
    rng = np.random.default_rng(n)
    odd = rng.choice([0, 5e-324, 1e-30, 0.5, 0.5 + 1e-12, 1, 7], n)
    similarities = np.where(rng.random(n) < 0.5, odd, rng.random(n) ** 8)
    falling = np.sort(similarities[similarities > 0])[::-1]
    for k in (1, 5, 40, n + 1):
        grades, positions = np.full(padded(n), 9999, np.uint16), np.empty(padded(n), np.uint32)
        listed = positions[: grade_and_list(similarities, k, grades, positions)]
        last = falling[:k].min(initial=np.inf)
        assert set(listed) >= set(np.flatnonzero(similarities >= last))
        assert_array_equal(listed, np.flatnonzero(grades[:n] >= grades[listed].min(initial=65535)))
        assert np.count_nonzero(grades[listed] > grades[listed].min(initial=65535)) < k
        assert similarities[listed].all()


def use_every_step(steps):
    def use(values, bytes_, grades, integers, rows, packed, lanes, scaled, combined, wide):
        above, below = steps.compare(values, 3, 0.0)
        steps.pack(values, 3, above, packed, 1)
        steps.list_lanes(below, 70, lanes, 2)
        steps.scale(bytes_, 1, -5, scaled, 0)
        steps.prefetch(values, 10**9)
        steps.combine_rows(values.reshape(4, -1), 3, rows, values, len(rows), combined, WIDTH)
        steps.combine_rows(integers.reshape(4, -1), 1, rows, bytes_, len(rows), wide, WIDTH)
        steps.combine_rows(bytes_.reshape(4, -1), 0, rows, integers, 1, scaled[WIDTH:], WIDTH)
        halves = integers.view(np.int16)
        dots = (
            steps.dot(values, integers, 2 * WIDTH + 5),
            steps.dot_bytes(bytes_, halves, halves[64:], 64),
        )
        return above, below, steps.count_bits(above), steps.reaching(grades, 2, 40_000), dots

    return use


@pytest.mark.compiled
@pytest.mark.parametrize("has_avx512", sorted({False, simd.HAS_AVX512}))
def test_intrinsics_match_their_stand_ins(has_avx512, monkeypatch):
    monkeypatch.setattr(simd, "HAS_AVX512", has_avx512)
    rng = np.random.default_rng(0)
    inputs = (
        rng.integers(-2, 3, 128) / 4,
        rng.integers(256, size=128, dtype=np.uint8),
        rng.choice([0, 39_999, 40_000, 65_535], 40).astype(np.uint16),
        np.append(-7, rng.integers(-(2**30), 2**30, 127)).astype(np.int32),
        np.array([3, 0]),
    )
    answers = []
    for function in (use_every_step(recommender_lanes), numba.njit(use_every_step(_lanes))):
        packed, lanes, *rest = (np.zeros(2 * WIDTH, t) for t in ("f8", "u4", "i4", "f8", "i8"))
        above, below, n_above, reached, dots = function(*inputs, packed, lanes, *rest)
        kept = packed[: 1 + n_above], lanes[: 2 + below.bit_count()]
        answers.append(np.concatenate([[above, below, reached], dots, *kept, *rest]))
    assert_array_equal(*answers)
