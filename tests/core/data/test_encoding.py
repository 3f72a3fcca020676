import uuid

import numpy as np
import pytest

from skmini._core.data import factorize as distinct
from skmini._core.data.containers import read_column
from skmini._core.data.encoding import UNSEEN, Vocabulary
from tests.reference import codes as reference

POOLS = {
    "small": np.arange(-5, 5, dtype=np.int8),
    "labels": np.array([0, 3, 4, 127], np.int8),
    "many": np.arange(5000),
    "huge": 10**18 + np.arange(400),
    "high bits": np.arange(400) << 52,
    "unsigned": np.array([0, 7, 2**63, 2**64 - 1, 2**64 - 2], np.uint64),
    "floats": np.array([0.0, -0.0, 1.0, 0.5, np.nan, -np.nan, 1e300, 7.0]),
    "whole floats": np.array([0, 7, 3, np.nan], np.float32),
    "booleans": np.array([False, True]),
    "beyond 64 bits": np.array([2**70, 2**70 + 1, 0.5, None, 7], dtype=object),
    "text": np.array(["007", "7", "", "a\0b", "a\0c", None, float("nan")], dtype=object),
}
NUMERIC = [name for name in POOLS if name != "text"]


def draw(pool, size, seed):
    return np.random.default_rng(seed).choice(POOLS[pool], size)


@pytest.mark.parametrize("size", [0, 1, 50, 3000])
@pytest.mark.parametrize("pool", POOLS)
def test_codes_follow_sorted_order(pool, size, monkeypatch):
    monkeypatch.setattr(distinct, "_CHUNK", 1100)
    known, asked = draw(pool, size, 0), draw(pool, size, 1)
    vocabulary, codes = Vocabulary.learn(read_column(known, "x"))
    assert codes.tolist() == reference.encode(known.tolist(), known.tolist())
    found = vocabulary.encode(read_column(asked, "x"))
    assert found.tolist() == reference.encode(asked.tolist(), known.tolist())


@pytest.mark.parametrize(
    ("first", "second"), [(a, b) for a in NUMERIC for b in NUMERIC] + [("text", "text")]
)
def test_extending_equals_learning_both(first, second):
    old, new = draw(first, 4, 0), draw(second, 6, 1)
    vocabulary, _ = Vocabulary.learn(read_column(old, "x"))
    extended, moved, codes = vocabulary.extend(read_column(new, "x"))
    both = old.tolist() + new.tolist()
    assert codes.tolist() == reference.encode(new.tolist(), both)
    assert extended.values[moved].tolist() == vocabulary.values.tolist()


def test_small_ids_are_found_among_negative_and_huge_ones():
    known, asked = [-7, 0, 3, 90, 10**15], list(range(50)) * 10
    vocabulary, _ = Vocabulary.learn(read_column(known, "x"))
    assert vocabulary.encode(read_column(asked, "x")).tolist() == reference.encode(asked, known)


def test_a_float_does_not_match_the_integer_that_rounds_to_it():
    vocabulary, _ = Vocabulary.learn(read_column([10, 2**53 + 1], "x"))
    assert vocabulary.encode(read_column([10.0, 2.0**53, 0.5], "x")).tolist() == [0, UNSEEN, UNSEEN]


def test_text_for_integers_names_both_types():
    vocabulary, _ = Vocabulary.learn(read_column([10], "users"))
    with pytest.raises(TypeError, match=r"users held integers .* strings"):
        vocabulary.encode(read_column(["10"], "users"))


@pytest.mark.parametrize("make", ["user {}".format, lambda number: uuid.UUID(int=number)])
def test_a_few_new_ids_join_many(make):
    known, new = [make(2 * n) for n in range(2000)], [make(n) for n in (7, 4, 5001, 7)]
    vocabulary, _ = Vocabulary.learn(read_column(known, "x"))
    extended, moved, codes = vocabulary.extend(read_column(new, "x"))
    assert extended.values.tolist() == sorted({*known, *new})
    assert extended.values[codes].tolist() == new
    assert extended.values[moved].tolist() == sorted(known)


def test_ids_are_exact():
    vocabulary, _ = Vocabulary.learn(read_column(["red", "7"], "x"))
    assert vocabulary.encode(read_column(["Red", " red", "07"], "x")).tolist() == [UNSEEN] * 3
    with pytest.raises(TypeError, match="both text and numbers in x"):
        vocabulary.encode(read_column(["red", 7], "x"))
