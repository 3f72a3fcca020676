"""Runs Weka's trees from the command line."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Unavailable


def run(tree: str, X: pd.DataFrame, y: pd.Series, train: np.ndarray, test: np.ndarray) -> str:
    """Return what Weka prints for a tree with default settings, trained and tested on these rows.

    Columns are named c0, c1, …, and each category by its place in sorted order.
    """
    jar = os.environ.get("SKMINI_WEKA_JAR", "/usr/share/java/weka.jar")
    if not (shutil.which("java") and Path(jar).exists()):
        raise Unavailable("install Debian's weka, or set SKMINI_WEKA_JAR")
    header, cells = _as_arff([*(X[name] for name in X), y.astype(str)])
    with tempfile.TemporaryDirectory() as folder:
        command = ["java", "-Xmx2g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]  # start soon
        command += ["-cp", jar, f"weka.classifiers.trees.{tree}", "-v"]
        for option, rows in (("-t", train), ("-T", test)):
            path = Path(folder, f"{option}{len(command)}.arff")
            path.write_text(header + cells.iloc[rows].to_csv(header=False, index=False, na_rep="?"))
            command += [option, str(path)]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def _as_arff(columns: list[pd.Series]) -> tuple[str, pd.DataFrame]:
    lines, cells = ["@relation table"], {}
    for at, column in enumerate(columns):
        if column.dtype.kind in "iuf":
            kind, cells[at] = "numeric", column.to_numpy()
        else:
            codes, values = pd.factorize(column, sort=True)
            kind = "{" + ",".join(map(str, range(len(values)))) + "}"
            cells[at] = pd.arrays.IntegerArray(codes, codes < 0)
        lines.append(f"@attribute c{at} {kind}")
    return "\n".join([*lines, "@data", ""]), pd.DataFrame(cells)
