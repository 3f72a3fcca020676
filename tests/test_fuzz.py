"""A quick slice of the fuzzer."""

import pytest

from tests.fuzz import MODELS, find_faults


@pytest.mark.compiled
@pytest.mark.parametrize("name", MODELS)
def test_no_edit_crashes_or_hangs(name):
    assert find_faults(name, 60) == []
