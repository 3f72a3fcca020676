"""Save a model of each kind, with its answers, in the current format.

Run `python -m tests.saved_models` once for each new format version. It overwrites nothing: a
released format's files stay as they are.
"""

import json
import pickle
from pathlib import Path

from skmini._core.base import FORMAT_VERSION
from tests.samples import MODELS

folder = Path(__file__).parent / f"format-{FORMAT_VERSION}"
folder.mkdir()
for name, case in MODELS.items():
    model, X = case.fitted(), case.cells()[:10].tolist()
    said = {key: values.tolist() for key, values in case.answers(model, case.wrap(X)).items()}
    path = folder / name.replace(" ", "-")
    path.with_suffix(".pickle").write_bytes(pickle.dumps(model, protocol=5))
    path.with_suffix(".json").write_text(json.dumps({"X": X, "answers": said}) + "\n")
