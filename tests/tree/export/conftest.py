import pytest

from skmini.datasets import load_play_tennis
from skmini.tree import (
    ID3Classifier,
)


@pytest.fixture
def weather():
    return ID3Classifier().fit(*load_play_tennis(return_X_y=True, as_frame=True))
